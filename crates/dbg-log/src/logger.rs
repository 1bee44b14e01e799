use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use serde::Serialize;

#[cfg(feature = "candle")]
use crate::accumulator::Accumulator;
use crate::state::{Deferred, Shared, lock};
use crate::{Error, LogConfig, Point, Scope, Sink, Status, Window, guard, params, value};

/// Closures may log closures. Those nested deeper than this wait for the next commit.
const CLOSURE_ROUNDS: usize = 16;

/// Owns a run's metrics, and is its root [`Scope`].
///
/// Dropping it is [`end`](Self::end), with the status `Failed` during a panic, and with any error
/// as a warning.
pub struct Logger {
    root: Scope,
    config: LogConfig,
    /// Taken before the state's lock and held through a report, which keeps reports in order.
    outlet: Mutex<Option<Outlet>>,
}

struct Outlet {
    sink: Box<dyn Sink>,
    /// The last report. The next mostly has the same keys, and is written over it.
    points: Vec<Point>,
}

impl Logger {
    /// A logger that reports every tenth step.
    pub fn new(sink: impl Sink) -> Self {
        Self::with_config(sink, LogConfig::default())
    }

    /// A logger with other settings.
    pub fn with_config(sink: impl Sink, config: LogConfig) -> Self {
        let shared = Shared::new(config.max_keys);
        let outlet = Outlet { sink: Box::new(sink), points: Vec::new() };
        Self { root: Scope::root(Arc::new(shared)), config, outlet: Mutex::new(Some(outlet)) }
    }

    /// A logger that keeps nothing and runs no closure, for ranks other than 0.
    pub fn disabled() -> Self {
        Self { root: Scope::default(), config: LogConfig::default(), outlet: Mutex::new(None) }
    }

    /// Ends a step: the values since the last commit belong to it. Runs their closures, and
    /// reports if it is time. An error names the values that could not be used; all others count.
    pub fn commit(&self, step: u64) -> Result<(), Error> {
        let Some(state) = self.state() else { return Ok(()) };
        state.lane.claim();
        let (every, last) = (self.config.every.max(1), state.lock().last_step);
        let reached =
            step.is_multiple_of(every) || last.is_some_and(|last| step / every > last / every);
        self.close(Some(step), step != 0 && reached)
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

    /// Logs one param, or the fields of a struct under this name.
    pub fn param(&self, name: &str, value: &impl Serialize) -> Result<(), Error> {
        let flat = params::flatten(name, value)?;
        self.with_sink(|sink| flat.iter().for_each(|(key, value)| sink.param(key, value)));
        Ok(())
    }

    /// Labels the run.
    pub fn tag(&self, key: &str, value: &str) {
        self.with_sink(|sink| sink.tag(key, value));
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
            // A closure may hold a scope, and so this state: left here, neither would be freed.
            let unrun = std::mem::take(&mut state.deferred);
            drop((state, unrun));
        }
        let outlet = lock(&self.outlet).take();
        outlet.map(|mut outlet| outlet.sink.end(status)).transpose().map_err(Error::Sink)?;
        reported
    }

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

impl Outlet {
    fn report(&mut self, shared: &Shared, step: Option<u64>) {
        let since = SystemTime::now().duration_since(UNIX_EPOCH);
        let (timestamp_ms, mut count) = (since.map_or(0, |since| since.as_millis() as u64), 0);
        #[cfg(feature = "candle")]
        let mut unfinished = Vec::new();
        let mut state = shared.lock();
        state.close_step(step);
        state.drain_window(|key, step, values| {
            let value = values.result();
            match self.points.get_mut(count) {
                Some(point) if Arc::ptr_eq(&point.key, key) => {
                    (point.step, point.value, point.timestamp_ms) = (step, value, timestamp_ms)
                }
                _ => {
                    self.points.truncate(count);
                    self.points.push(Point { key: Arc::clone(key), step, value, timestamp_ms });
                }
            }
            #[cfg(feature = "candle")]
            if !values.on_devices.is_empty() {
                unfinished
                    .push((count, std::mem::replace(values, Accumulator::new(values.reduce))));
            }
            count += 1;
        });
        drop(state);
        self.points.truncate(count);
        #[cfg(feature = "candle")]
        self.fetch_tensors(unfinished, shared);
        if !self.points.is_empty() {
            self.sink.points(&self.points);
        }
    }

    /// Finishes the points at these places. It waits for the device, so the state is not locked.
    #[cfg(feature = "candle")]
    fn fetch_tensors(&mut self, mut unfinished: Vec<(usize, Accumulator)>, shared: &Shared) {
        let (mut scalars, mut causes) = (Vec::new(), vec![None; unfinished.len()]);
        for (number, (_, values)) in unfinished.iter_mut().enumerate() {
            scalars.extend(values.on_devices.drain(..).map(|scalar| (number, scalar)));
        }
        crate::tensor::fetch(scalars, |number, value| match value {
            Ok(value) => unfinished[number].1.merge(value),
            Err(cause) => causes[number] = Some(cause),
        });
        for ((place, values), cause) in unfinished.into_iter().zip(causes).rev() {
            self.points[place].value = values.result();
            if let Some(cause) = cause {
                shared
                    .lock()
                    .fail(crate::Failure { key: self.points.remove(place).key.to_string(), cause });
            }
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
        if let Err(error) =
            self.finish(if std::thread::panicking() { Status::Failed } else { Status::Finished })
        {
            log::warn!("{error}");
        }
    }
}

impl fmt::Debug for Logger {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Logger").field("config", &self.config).finish_non_exhaustive()
    }
}
