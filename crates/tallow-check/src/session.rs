//! What the suites share while they run, and how their checks are recorded.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, anyhow};
use candle_core::Device;
use tallow_mlflow::Run;
use tallow_telemetry::Sampler;
use tallow_train::Group;

use crate::ranks::{FailedElsewhere, Ranks};
use crate::{Check, CheckConfig, Status, Suite, Training};

/// How far a check has come, for a progress bar.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The suite that is running.
    pub suite: Suite,
    /// The check that is running.
    pub check: &'static str,
    /// Steps done.
    pub done: u64,
    /// Steps in all, or 0 if they are not known yet.
    pub total: u64,
}

/// Returned by a check that finds, once it runs, that it does not apply.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Skip(pub(crate) String);

pub(crate) struct Session<'a> {
    pub(crate) config: &'a CheckConfig,
    pub(crate) ranks: Ranks,
    pub(crate) device: Device,
    /// A folder for made samples, removed at the end.
    pub(crate) scratch: PathBuf,
    /// Disabled if the journal could not be started, for the reason beside it.
    pub(crate) log: Run,
    pub(crate) log_failure: String,
    pub(crate) sampler: Option<Sampler>,
    pub(crate) suite: Suite,
    pub(crate) checks: Vec<Check>,
    pub(crate) trainings: Vec<Training>,
    pub(crate) contact_sheet: Option<Vec<u8>>,
    running: &'static str,
    observe: &'a mut dyn FnMut(Progress),
}

impl<'a> Session<'a> {
    pub(crate) fn new(
        config: &'a CheckConfig,
        group: Group,
        scratch: PathBuf,
        observe: &'a mut dyn FnMut(Progress),
    ) -> Self {
        let (checks, trainings) = (Vec::new(), Vec::new());
        Self {
            config,
            ranks: Ranks::new(group),
            device: Device::Cpu,
            scratch,
            log: Run::disabled(),
            log_failure: String::new(),
            sampler: None,
            suite: Suite::Device,
            checks,
            trainings,
            contact_sheet: None,
            running: "",
            observe,
        }
    }

    /// Runs and records a check that gives a value for later checks, with its detail.
    pub(crate) fn obtain<T>(
        &mut self,
        name: &'static str,
        check: impl FnOnce(&mut Self) -> Result<(T, String)>,
    ) -> Option<T> {
        self.running = name;
        self.progress(0, 0);
        let start = Instant::now();
        let outcome = catch_unwind(AssertUnwindSafe(|| check(self)))
            .unwrap_or_else(|_| Err(anyhow!("it panicked; the message is on standard error")));
        let (value, status, detail) = match self.on_all_ranks(outcome) {
            Ok((value, detail)) => (Some(value), Status::Passed, detail),
            Err(error) if error.is::<Skip>() => (None, Status::Skipped, error.to_string()),
            Err(error) => (None, Status::Failed, format!("{error:#}")),
        };
        let seconds = start.elapsed().as_secs_f64();
        self.checks.push(Check { suite: self.suite, name: name.into(), status, detail, seconds });
        value
    }

    /// A check that fails on one rank fails on all, so that all take the same next step.
    fn on_all_ranks<T>(&self, outcome: Result<T>) -> Result<T> {
        if !self.suite.is_on_every_rank() {
            return outcome;
        }
        let failure = outcome.as_ref().err().filter(|error| !error.is::<Skip>());
        let (rank, suite, check) = (self.ranks.group.shard().rank(), self.suite, self.running);
        if let Some(error) = failure.filter(|error| rank > 0 && !error.is::<FailedElsewhere>()) {
            log::error!("rank {rank}: {suite} {check} failed: {error:#}");
        }
        let elsewhere = self.ranks.conclude(failure.is_some());
        if failure.is_some() { outcome } else { elsewhere.and(outcome) }
    }

    /// Runs and records a check. `None` if it failed or was skipped.
    pub(crate) fn check(
        &mut self,
        name: &'static str,
        check: impl FnOnce(&mut Self) -> Result<String>,
    ) -> Option<()> {
        self.obtain(name, |session| Ok(((), check(session)?)))
    }

    pub(crate) fn skip(&mut self, name: &str, reason: &str) {
        let (suite, status) = (self.suite, Status::Skipped);
        self.checks.push(Check {
            suite,
            name: name.into(),
            status,
            detail: reason.into(),
            seconds: 0.0,
        });
    }

    /// Records as skipped those of this suite's checks that a failure kept from running.
    pub(crate) fn skip_unreached(&mut self, names: &[&str]) {
        let failed = self.checks.iter().rfind(|check| check.status == Status::Failed);
        let reason = failed
            .map_or_else(String::new, |check| format!("{} {} failed", check.suite, check.name));
        for name in names {
            if !self.checks.iter().any(|check| check.suite == self.suite && check.name == *name) {
                self.skip(name, &reason);
            }
        }
    }

    pub(crate) fn progress(&mut self, done: u64, total: u64) {
        (self.observe)(Progress { suite: self.suite, check: self.running, done, total });
    }
}

#[cfg(test)]
pub(crate) fn for_test<T>(test: impl FnOnce(&mut Session<'_>) -> T) -> T {
    let (config, scratch) = (CheckConfig::default(), tempfile::tempdir().unwrap());
    test(&mut Session::new(&config, Group::alone(), scratch.path().into(), &mut |_| {}))
}
