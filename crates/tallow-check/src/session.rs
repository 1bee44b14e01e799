//! What the suites share while they run, and how their checks are recorded.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, anyhow, bail, ensure};
use candle_core::Device;
use tallow_mlflow::Run;
use tallow_telemetry::Sampler;
use tallow_train::Group;

use crate::finding::Finding;
use crate::ranks::{FailedElsewhere, Ranks};
pub(crate) use crate::skip::Skip;
use crate::{Check, CheckConfig, Event, Progress, Report, Status, Suite};

const UNFINISHED: &str = "it did not finish: the process crashed, ran out of memory or was killed";

pub(crate) struct Session<'a> {
    pub(crate) config: &'a CheckConfig,
    pub(crate) ranks: Ranks,
    pub(crate) device: Device,
    /// A folder for synthetic data, removed at the end.
    pub(crate) scratch: PathBuf,
    /// Disabled if the journal could not be started. `log_failure` then says why.
    pub(crate) log: Run,
    pub(crate) log_failure: String,
    pub(crate) sampler: Option<Sampler>,
    pub(crate) suite: Suite,
    /// What has been found so far.
    pub(crate) report: Report,
    /// The checks that have not begun.
    pub(crate) to_come: Vec<(Suite, &'static str)>,
    start: Instant,
    running: &'static str,
    /// What the running check has found.
    findings: Vec<Finding>,
    observe: &'a mut dyn FnMut(Event<'_>),
}

impl<'a> Session<'a> {
    pub(crate) fn new(
        config: &'a CheckConfig,
        group: Group,
        scratch: PathBuf,
        observe: &'a mut dyn FnMut(Event<'_>),
    ) -> Self {
        Self {
            config,
            report: Report::begin(group.shard().world_size()),
            ranks: Ranks::new(group),
            device: Device::Cpu,
            scratch,
            log: Run::disabled(),
            log_failure: String::new(),
            sampler: None,
            suite: Suite::Device,
            to_come: Vec::new(),
            start: Instant::now(),
            running: "",
            findings: Vec::new(),
            observe,
        }
    }

    /// Runs and records a check that gives a value for later checks, with its detail.
    pub(crate) fn obtain<T>(
        &mut self,
        name: &'static str,
        check: impl FnOnce(&mut Self) -> Result<(T, String)>,
    ) -> Option<T> {
        self.begin(name);
        let start = Instant::now();
        let outcome = catch_unwind(AssertUnwindSafe(|| check(self)))
            .unwrap_or_else(|_| Err(anyhow!("it panicked; the message is on standard error")));
        let (value, status, detail) = match self.on_all_ranks(self.with_findings(outcome)) {
            Ok((value, detail)) => (Some(value), Status::Passed, detail),
            Err(error) if error.is::<Skip>() => (None, Status::Skipped, error.to_string()),
            Err(error) => (None, Status::Failed, format!("{error:#}")),
        };
        let mut check = Check::new(self.suite, name, status, detail);
        check.seconds = start.elapsed().as_secs_f64();
        for Finding { text, is_fatal, picture } in self.findings.drain(..) {
            if !is_fatal {
                check.warnings.push(text);
            }
            check.pictures.extend(picture);
        }
        self.record(check);
        value
    }

    /// Runs and records a check. `None` if it failed or was skipped.
    pub(crate) fn check(
        &mut self,
        name: &'static str,
        check: impl FnOnce(&mut Self) -> Result<String>,
    ) -> Option<()> {
        self.obtain(name, |session| Ok(((), check(session)?)))
    }

    /// As [`check`](Self::check), but does nothing once this rank is out of step with the others.
    pub(crate) fn check_in_step(
        &mut self,
        name: &'static str,
        check: impl FnOnce(&mut Self) -> Result<String>,
    ) {
        if !self.ranks.is_lost() {
            self.check(name, check);
        }
    }

    /// Adds to what the running check has found.
    pub(crate) fn find(&mut self, findings: impl IntoIterator<Item = Finding>) {
        self.findings.extend(findings);
    }

    pub(crate) fn progress(&mut self, done: u64, total: u64) {
        let progress = Progress { suite: self.suite, check: self.running, done, total };
        (self.observe)(Event::Progress(progress));
    }

    pub(crate) fn mark_as_emulated(&mut self) {
        self.report.emulated = true;
        if self.ranks.group.is_first() {
            (self.observe)(Event::Emulated);
        }
    }

    pub(crate) fn skip(&mut self, name: &str, reason: &str) {
        self.to_come.retain(|&planned| planned != (self.suite, name));
        self.record(Check::new(self.suite, name, Status::Skipped, reason.into()));
    }

    /// Records as skipped those of this suite's checks that a failure kept from running.
    pub(crate) fn skip_unreached(&mut self) {
        let failed = self.report.failures().last();
        let reason = failed.map(|check| format!("{} {} failed", check.suite, check.name));
        for (suite, name) in self.to_come.clone() {
            if suite == self.suite {
                self.skip(name, reason.as_deref().unwrap_or_default());
            }
        }
    }

    fn begin(&mut self, name: &'static str) {
        self.running = name;
        self.to_come.retain(|&planned| planned != (self.suite, name));
        if self.ranks.group.is_first() {
            let mut unfinished = self.report.clone();
            unfinished.add(Check::new(self.suite, name, Status::Failed, UNFINISHED.into()));
            let reason = format!("{} {name} did not finish", self.suite);
            for &(suite, name) in &self.to_come {
                unfinished.add(Check::new(suite, name, Status::Skipped, reason.clone()));
            }
            (self.observe)(Event::Began(&unfinished));
        }
        self.progress(0, 0);
    }

    fn record(&mut self, check: Check) {
        if self.ranks.group.is_first() {
            (self.observe)(Event::Ended(&check));
        }
        self.report.add(check);
        self.report.seconds = self.start.elapsed().as_secs_f64();
    }

    /// Fails a check for its fatal findings, or for its warnings where those are denied.
    fn with_findings<T>(&self, outcome: Result<T>) -> Result<T> {
        if outcome.as_ref().is_err_and(|error| !error.is::<Skip>()) {
            return outcome;
        }
        let fatal = self.findings.iter().filter(|finding| finding.is_fatal);
        let fatal: Vec<_> = fatal.map(|finding| finding.text.as_str()).collect();
        ensure!(fatal.is_empty(), "{}", fatal.join("\n"));
        if self.config.deny_warnings
            && let Some(first) = self.findings.first()
        {
            bail!("warnings are denied: {}", first.text);
        }
        outcome
    }

    /// A check that fails on one rank fails on all, so that all take the same next step.
    fn on_all_ranks<T>(&self, outcome: Result<T>) -> Result<T> {
        if !self.suite.is_on_every_rank() {
            return outcome;
        }
        let failure = outcome.as_ref().err().filter(|error| !error.is::<Skip>());
        let rank = self.ranks.group.shard().rank();
        if rank > 0
            && let Some(error) = failure
            && !error.is::<FailedElsewhere>()
        {
            log::error!("rank {rank}: {} {} failed: {error:#}", self.suite, self.running);
        }
        let elsewhere = self.ranks.conclude(failure.is_some());
        if failure.is_some() { outcome } else { elsewhere.and(outcome) }
    }
}

#[cfg(test)]
pub(crate) fn for_test<T>(test: impl FnOnce(&mut Session<'_>) -> T) -> T {
    for_test_with(&CheckConfig::default(), test)
}

#[cfg(test)]
pub(crate) fn for_test_with<T>(
    config: &CheckConfig,
    test: impl FnOnce(&mut Session<'_>) -> T,
) -> T {
    let scratch = tempfile::tempdir().unwrap();
    test(&mut Session::new(config, Group::alone(), scratch.path().into(), &mut |_| {}))
}
