//! What a check found, and the forms in which it is written.

mod chart;
mod files;
mod html;
mod junit;
mod markdown;
mod markup;

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::Suite;
pub(crate) use crate::finding::Picture;
use crate::finding::counted;

const VERSION: u32 = 1;

/// What a check found.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The version of this format.
    pub version: u32,
    /// True if no check failed.
    pub passed: bool,
    /// `cpu`, `cuda:N`, `metal:N`, or `none` if the device did not open.
    pub device: String,
    /// True if the device was Tallow's emulator of a GPU. Then no time or speed here means anything.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub emulated: bool,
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
    /// Each suite's loader, with the job's settings.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub loadings: Vec<Loading>,
    /// Each rank's device.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub speeds: Vec<Speed>,
    /// A PNG of a batch of views. Only the HTML report shows it.
    #[serde(skip)]
    pub(crate) contact_sheet: Option<Vec<u8>>,
}

impl Report {
    pub(crate) fn begin(ranks: usize) -> Self {
        Self {
            version: VERSION,
            passed: true,
            device: "none".into(),
            emulated: false,
            ranks,
            tallow: env!("CARGO_PKG_VERSION").into(),
            started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            seconds: 0.0,
            checks: Vec::new(),
            trainings: Vec::new(),
            loadings: Vec::new(),
            speeds: Vec::new(),
            contact_sheet: None,
        }
    }

    pub(crate) fn add(&mut self, check: Check) {
        self.passed &= check.status != Status::Failed;
        self.checks.push(check);
    }

    /// The checks that failed.
    pub fn failures(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| check.status == Status::Failed)
    }

    /// Such as `30 passed, 0 failed, 5 skipped`, and the number of warnings if there are any.
    pub fn tally(&self) -> String {
        let count = |status| self.checks.iter().filter(|check| check.status == status).count();
        let mut counts = Vec::from(
            [Status::Passed, Status::Failed, Status::Skipped]
                .map(|status| format!("{} {}", count(status), status.name())),
        );
        if self.warnings() > 0 {
            counts.push(counted(self.warnings(), "warning"));
        }
        counts.join(", ")
    }

    fn warnings(&self) -> usize {
        self.checks.iter().map(|check| check.warnings.len()).sum()
    }

    fn verdict(&self) -> String {
        let outcome = match self.warnings() {
            _ if !self.passed => "failed".into(),
            0 => "passed".into(),
            warnings => format!("passed with {}", counted(warnings, "warning")),
        };
        format!("tallow check {outcome}{}", self.caveat())
    }

    /// For the end of a report's first line.
    fn caveat(&self) -> &'static str {
        if self.emulated { " on an emulator, not on a GPU" } else { "" }
    }

    fn summary(&self) -> String {
        let Self { device, ranks, seconds, tallow, started, .. } = self;
        let ranks = if *ranks > 1 { format!(", {ranks} ranks") } else { String::new() };
        format!(
            "{} · device {device}{ranks} · {seconds:.0} s · Tallow {tallow} · {started}",
            self.tally()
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
    /// What may harm the job, though it would not make training pointless.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// How long it took.
    pub seconds: f64,
    #[serde(skip)]
    pub(crate) pictures: Vec<Picture>,
}

impl Check {
    pub(crate) fn new(suite: Suite, name: &str, status: Status, detail: String) -> Self {
        Self {
            suite,
            name: name.into(),
            status,
            detail,
            warnings: Vec::new(),
            seconds: 0.0,
            pictures: Vec::new(),
        }
    }
}

/// How a check ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// It ran and passed.
    Passed,
    /// It ran and failed.
    Failed,
    /// It did not run.
    Skipped,
}

impl Status {
    /// `passed`, `failed` or `skipped`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
        }
    }
}

/// The figures of one rank's device.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Speed {
    /// Its rank.
    pub rank: usize,
    /// The name of its machine.
    pub host: String,
    /// The card's name and PCI address where NVML tells them, or else such as `cpu`.
    pub card: String,
    /// The speed of matrix products in `f32`.
    pub f32_gflops: f64,
    /// Their speed in `bf16`, on a GPU that has that type.
    pub bf16_gflops: Option<f64>,
    /// The speed of copies from host memory that is not pinned.
    pub to_device_bytes_per_second: f64,
    /// The speed of copies to host memory that is not pinned.
    pub from_device_bytes_per_second: f64,
}

impl Speed {
    pub(crate) fn name(&self) -> String {
        format!("rank {} ({} on {})", self.rank, self.card, self.host)
    }
}

/// The figures of one suite's loader, with the job's settings and no model.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Loading {
    /// Its suite.
    pub suite: Suite,
    /// The loader's speed on one rank.
    pub batches_per_second: f64,
    /// The most that the whole process held in memory meanwhile, if the system tells.
    pub peak_rss_bytes: Option<u64>,
    /// The requests to object storage during the check.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requests: Option<u64>,
    /// The bytes that those requests fetched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fetched_bytes: Option<u64>,
    /// The share of the bytes read that took no request, from 0 to 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_hit_rate: Option<f64>,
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
    /// Which of the check's models and ways of training gave these losses. `None` is the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model_version: Option<u32>,
}

impl Training {
    /// The mean over the last tenth of the steps.
    pub(crate) fn late_loss(&self) -> f64 {
        let count = self.losses.len().div_ceil(10);
        self.losses.iter().rev().take(count).sum::<f64>() / count as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_with_warnings_is_not_headed_as_a_plain_pass() {
        let mut report = Report::begin(1);
        let mut check = Check::new(Suite::Go, "data", Status::Passed, String::new());
        check.warnings.push("a copy".into());
        report.checks.push(check);
        let heading = "<h1 class=\"warned\">tallow check passed with 1 warning</h1>";
        assert!(html::render(&report).contains(heading));
    }

    #[test]
    fn every_form_of_an_emulated_report_opens_by_saying_so() {
        let forms = |emulated| {
            let report = Report { emulated, ..Report::begin(1) };
            let json = serde_json::json!(report).to_string();
            [report.to_markdown(), html::render(&report), junit::render(&report), json]
        };
        let [markdown, html, junit, json] = forms(true);
        let verdict = "tallow check passed on an emulator, not on a GPU";
        assert!(markdown.starts_with(&format!("## {verdict}\n")));
        assert!(html.contains(&format!("</style>\n<h1 class=\"passed\">{verdict}</h1>")));
        assert!(
            junit.contains("?>\n<testsuites name=\"tallow check on an emulator, not on a GPU\"")
        );
        assert!(json.contains(r#""emulated":true"#));
        assert!(forms(false).iter().all(|form| !form.contains("emulat")));
    }
}
