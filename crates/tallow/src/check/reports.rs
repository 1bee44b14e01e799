//! Leaves reports, however the check ends.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use tallow_check::{Report, Status};

use crate::output::Output;
use crate::{interrupt, stderr};

#[derive(Clone)]
pub(super) struct Reports {
    pub(super) folder: Option<PathBuf>,
    pub(super) is_json: bool,
}

impl Reports {
    /// A process that is killed for lack of memory cannot write anything, so the report that says
    /// so is written before each check. An error is ignored here, since [`write`](Self::write)
    /// meets it again.
    pub(super) fn write_ahead(&self, unfinished: &Report) {
        let mut last_act = interrupt::hold_off();
        if let Some(folder) = &self.folder {
            let _ = unfinished.write(folder);
        }
        let reports = self.clone();
        let report = unfinished.clone();
        *last_act = Some(Box::new(move |signal| reports.write_interrupted(report, signal)));
    }

    pub(super) fn write(&self, report: &Report) -> Result<()> {
        let mut last_act = interrupt::hold_off();
        *last_act = None;
        self.publish(report)
    }

    fn write_interrupted(&self, mut report: Report, signal: &str) {
        if let Some(check) = report.checks.iter_mut().rfind(|check| check.status == Status::Failed)
        {
            check.detail = format!("it was interrupted by {signal}");
            stderr::line("error", format_args!("{} {}: {}", check.suite, check.name, check.detail));
        }
        if let Err(error) = self.publish(&report) {
            stderr::line("error", error);
        }
        if self.is_json {
            let mut output = Output::new(true);
            let _ = output.json(&report).and_then(|()| output.finish());
        }
    }

    fn publish(&self, report: &Report) -> Result<()> {
        add_to_step_summary(report);
        if let Some(folder) = &self.folder {
            report.write(folder)?;
            log::info!("the reports are in {}", folder.display());
        }
        Ok(())
    }
}

/// A summary that cannot be written does not change the verdict.
fn add_to_step_summary(report: &Report) {
    let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()) else {
        return;
    };
    let summary = format!("\n{}", report.to_markdown());
    let file = File::options().append(true).create(true).open(&path);
    if let Err(cause) = file.and_then(|mut file| file.write_all(summary.as_bytes())) {
        log::warn!("{}: cannot add the summary: {cause}", path.display());
    }
}
