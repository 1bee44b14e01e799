use std::collections::HashSet;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use serde::Serialize;

use crate::outlet::{Outlet, now_ms};
use crate::passwords::without_passwords;
use crate::state::{Deferred, Shared, lock};
use crate::{Error, Failure, LogConfig, Point, Scope, Sink, Status, Window, guard, params, value};

/// Closures may log closures. Those nested deeper than this wait for the next commit.
const CLOSURE_ROUNDS: usize = 16;
/// Without a limit, a key that contains the step's number would cause a warning in every step.
const MOST_WARNINGS: usize = 100;

/// Owns a run's metrics, and is its root [`Scope`].
///
/// Call [`end`](Self::end) when the run succeeds. A logger that is dropped without it, as by `?` or
/// a panic, reports what is left and ends the run as failed.
pub struct Logger {
    root: Scope,
    config: LogConfig,
    /// Taken before the state's lock and held through a report, which keeps reports in order.
    outlet: Mutex<Option<Outlet>>,
    /// The keys whose failure has been logged as a warning.
    warned_of: Mutex<HashSet<String>>,
}

impl Logger {
    /// A logger that reports every tenth step.
    pub fn new(sink: impl Sink) -> Self {
        Self::with_config(sink, LogConfig::default())
    }

    /// A logger with other settings.
    pub fn with_config(sink: impl Sink, config: LogConfig) -> Self {
        let shared = Shared::new(config.max_keys, sink.resumed_after());
        Self::of(Scope::root(Arc::new(shared)), config, Some(Outlet::new(sink)))
    }

    /// A logger that keeps nothing and runs no closure, for ranks other than 0.
    pub fn disabled() -> Self {
        Self::of(Scope::default(), LogConfig::default(), None)
    }

    fn of(root: Scope, config: LogConfig, outlet: Option<Outlet>) -> Self {
        let warned_of = Mutex::default();
        Self { root, config, outlet: outlet.into(), warned_of }
    }

    /// [`commit`](Self::commit) for a training loop, which a bad metric must not end. A value that
    /// cannot be used is a warning, once for each key.
    pub fn commit_or_warn(&self, step: u64) {
        self.warn_of(self.commit(step));
    }

    /// [`flush`](Self::flush), with any failure as a warning.
    pub fn flush_or_warn(&self) {
        self.warn_of(self.flush());
    }

    fn warn_of(&self, outcome: Result<(), Error>) {
        match outcome {
            Ok(()) => {}
            Err(Error::Values(failures)) => failures.iter().for_each(|failure| self.warn(failure)),
            Err(error) => log::warn!("{error}"),
        }
    }

    fn warn(&self, failure: &Failure) {
        let mut warned_of = lock(&self.warned_of);
        if warned_of.len() < MOST_WARNINGS && warned_of.insert(failure.key.clone()) {
            let is_last = warned_of.len() == MOST_WARNINGS;
            let more = if is_last { ", and no more keys are named" } else { "" };
            log::warn!("{failure}; such values are left out{more}");
        }
    }

    /// Ends a step: the values since the last commit belong to it. Runs their closures, and
    /// reports if it is time. An error names the values that could not be used; all others count.
    pub fn commit(&self, step: u64) -> Result<(), Error> {
        let Some(state) = self.state() else { return Ok(()) };
        let every = self.config.every.max(1);
        let last = state.lock().last_step;
        let reached =
            step.is_multiple_of(every) || last.is_some_and(|last| step / every > last / every);
        self.close(Some(step), step != 0 && reached)
    }

    /// Reports values at once, each as one point at `step`. It suits what is measured once an epoch,
    /// which [`add`](Scope::add) would average over several. Other keys' windows are left open, and
    /// entered scopes do not apply. A key that cannot be used is a warning.
    pub fn write<'a>(&self, step: u64, values: impl IntoIterator<Item = (&'a str, f64)>) {
        let Some(state) = self.state() else { return };
        let timestamp_ms = now_ms();
        let mut points = Vec::new();
        for (name, value) in values {
            let key = state.lock().keys.path_of(name);
            match key {
                Ok(key) => points.push(Point { key, step, value, timestamp_ms }),
                Err(failure) => self.warn(&failure),
            }
        }
        if !points.is_empty() {
            self.with_sink(|sink| sink.points(&points));
        }
    }

    /// Runs the waiting closures now, which frees what they hold.
    pub fn process(&self) -> Result<(), Error> {
        let Some(state) = self.state() else { return Ok(()) };
        run_closures(state);
        state.lock().take_failures()
    }

    /// Reports what is left, and waits until the sink has stored everything. Call it before a
    /// checkpoint. Values that no commit has followed go to the last step.
    pub fn flush(&self) -> Result<(), Error> {
        let reported = self.close(None, self.config.window == Window::SinceLastReport);
        self.with_sink(|sink| sink.flush()).transpose().map_err(Error::Sink)?;
        reported
    }

    /// Logs the fields of a struct or a map as the run's params, nested names joined by `.`.
    pub fn params(&self, params: &impl Serialize) -> Result<(), Error> {
        self.param("", params)
    }

    /// Logs one param, or the fields of a struct under this name. A password within a URI becomes `***`.
    pub fn param(&self, name: &str, value: &impl Serialize) -> Result<(), Error> {
        let flat = params::flatten(name, value)?;
        self.with_sink(|sink| {
            for (key, value) in &flat {
                sink.param(&without_passwords(key), &without_passwords(value));
            }
        });
        Ok(())
    }

    /// Labels the run. A password within a URI becomes `***`.
    pub fn tag(&self, key: &str, value: &str) {
        self.with_sink(|sink| sink.tag(&without_passwords(key), &without_passwords(value)));
    }

    /// Reports what is left and ends the run as finished.
    pub fn end(self) -> Result<(), Error> {
        self.end_as(Status::Finished)
    }

    /// [`end`](Self::end) with another status.
    pub fn end_as(mut self, status: Status) -> Result<(), Error> {
        self.finish(status)
    }

    fn finish(&mut self, status: Status) -> Result<(), Error> {
        let reported = self.close(None, self.config.window == Window::SinceLastReport);
        if let Some(shared) = self.root.shared.take() {
            let mut state = shared.lock();
            state.ended = true;
            // A waiting closure may hold a scope, which holds this state: a cycle that would leak.
            let unrun = std::mem::take(&mut state.deferred);
            // Dropping a closure runs user code, so the lock is released first.
            drop(state);
            drop(unrun);
        }
        let outlet = lock(&self.outlet).take();
        if let Some(mut outlet) = outlet {
            outlet.sink.end(status).map_err(Error::Sink)?;
        }
        reported
    }

    /// Closes the open step, and reports the window if `report` is set. `step` is `None` for a flush.
    fn close(&self, step: Option<u64>, report: bool) -> Result<(), Error> {
        let Some(state) = self.state() else { return Ok(()) };
        let discard = !report && self.config.window == Window::LastStep;
        if discard && step.is_none() {
            // A flush leaves the open step alone, since it may yet be one that reports.
            return state.lock().take_failures();
        }
        if discard {
            let unrun = std::mem::take(&mut state.lock().deferred);
            drop(unrun);
        } else {
            run_closures(state);
        }
        if report && let Some(outlet) = &mut *lock(&self.outlet) {
            outlet.report(state, step);
            return state.lock().take_failures();
        }
        let mut state = state.lock();
        state.close_step(step);
        if discard {
            state.drain_window(|_, _, _| {});
        }
        state.take_failures()
    }

    fn state(&self) -> Option<&Shared> {
        self.root.shared.as_deref()
    }

    fn with_sink<T>(&self, call: impl FnOnce(&mut dyn Sink) -> T) -> Option<T> {
        lock(&self.outlet).as_mut().map(|outlet| call(&mut *outlet.sink))
    }
}

fn run_closures(state: &Shared) {
    for _ in 0..CLOSURE_ROUNDS {
        let waiting = std::mem::take(&mut state.lock().deferred);
        if waiting.is_empty() {
            return;
        }
        for Deferred { key, turn, guards, closure } in waiting {
            guard::within(guards, || {
                let sample = value::run(closure);
                state.lock().settle(key, turn, sample);
            });
        }
    }
}

impl Deref for Logger {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.root
    }
}

impl Drop for Logger {
    fn drop(&mut self) {
        if let Err(error) = self.finish(Status::Failed) {
            log::warn!("{error}");
        }
    }
}

impl fmt::Debug for Logger {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Logger").field("config", &self.config).finish_non_exhaustive()
    }
}
