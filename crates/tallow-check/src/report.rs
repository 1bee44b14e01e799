use serde::{Deserialize, Serialize};

use crate::Suite;

pub(crate) const VERSION: u32 = 1;

/// What a check found.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The version of this format.
    pub version: u32,
    /// True if no check failed.
    pub passed: bool,
    /// `cpu`, `cuda:N`, or `none` if the device did not open.
    pub device: String,
    /// Every check, in the order in which they ran.
    pub checks: Vec<Check>,
    /// Each suite's training.
    pub trainings: Vec<Training>,
}

/// One thing that was checked.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Check {
    /// Its suite.
    pub suite: Suite,
    /// Its name within the suite.
    pub name: String,
    /// How it ended.
    pub status: Status,
    /// What was found, the cause of the failure, or the reason for skipping.
    pub detail: String,
    /// How long it took.
    pub seconds: f64,
}

/// How a check ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// It ran and held.
    Passed,
    /// It ran and did not hold.
    Failed,
    /// It did not run.
    Skipped,
}

impl Status {
    /// `passed`, `failed` or `skipped`.
    pub fn name(self) -> &'static str {
        ["passed", "failed", "skipped"][self as usize]
    }
}

/// The figures of one suite's training on batches from its loader.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Training {
    /// Its suite.
    pub suite: Suite,
    /// The loss at each step.
    pub losses: Vec<f64>,
    /// The loss on held-out data before and after, if there is such data.
    pub held_out_loss: Option<[f64; 2]>,
    /// What the model is fed, such as `tokens`.
    pub unit: String,
    /// How many of those it trained on in a second.
    pub units_per_second: f64,
    /// The share of the time that was spent waiting for data, from 0 to 1.
    pub waiting_share: f64,
}
