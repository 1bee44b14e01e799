use derive_setters::Setters;
use serde::{Deserialize, Serialize};

/// When a logger reports, and what.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Setters)]
#[setters(prefix = "with_", strip_option)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LogConfig {
    /// A report is made when the step reaches or passes a multiple of this, but never at step 0.
    /// Default 10; 0 counts as 1.
    pub every: u64,
    /// Which values a report covers.
    pub window: Window,
    /// The most distinct keys and scopes, which stops a key made from a step's number from taking
    /// all memory. Default 100,000.
    pub max_keys: usize,
}

impl Default for LogConfig {
    fn default() -> Self {
        Self { every: 10, window: Window::default(), max_keys: 100_000 }
    }
}

/// Which values a report covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Window {
    /// All since the last report. Each key is written at the last step that fed it.
    #[default]
    SinceLastReport,
    /// Those of the reporting step alone. The others are discarded, and their closures not run.
    LastStep,
}
