//! What a check found, and the forms in which it is written.

mod chart;
mod files;
mod html;
mod junit;
mod markdown;
mod markup;

use std::collections::BTreeMap;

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
    /// How many processes trained together.
    pub ranks: usize,
    /// The release of Tallow that ran.
    pub tallow: String,
    /// When it began, in RFC 3339.
    pub started: String,
    /// How long it took.
    pub seconds: f64,
    /// Every check, in the order in which they ran.
    pub checks: Vec<Check>,
    /// Each suite's training.
    pub trainings: Vec<Training>,
    /// A PNG, for the page alone.
    #[serde(skip)]
    pub(crate) contact_sheet: Option<Vec<u8>>,
}

impl Report {
    /// The checks that failed.
    pub fn failures(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| check.status == Status::Failed)
    }

    fn verdict(&self) -> &'static str {
        if self.passed { "tallow check passed" } else { "tallow check failed" }
    }

    fn summary(&self) -> String {
        let count = |status| self.checks.iter().filter(|check| check.status == status).count();
        let [passed, failed, skipped] =
            [Status::Passed, Status::Failed, Status::Skipped].map(count);
        let Self { device, ranks, seconds, tallow, started, .. } = self;
        let ranks = if *ranks > 1 { format!(", {ranks} ranks") } else { String::new() };
        format!(
            "{passed} passed, {failed} failed, {skipped} skipped · device {device}{ranks} · {seconds:.0} s · Tallow {tallow} · {started}"
        )
    }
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
    /// A hash of the data, the seed, the batch size and the number of ranks.
    pub fingerprint: String,
    /// Telemetry by its key in the run: the seconds since training began, and the value.
    pub readings: BTreeMap<String, Vec<[f64; 2]>>,
}

impl Training {
    /// The mean over the last tenth of the steps.
    pub(crate) fn late_loss(&self) -> f64 {
        let count = self.losses.len().div_ceil(10);
        self.losses.iter().rev().take(count).sum::<f64>() / count as f64
    }
}
