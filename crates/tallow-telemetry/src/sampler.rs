use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::backend::BACKENDS;
use crate::board::Board;
use crate::probe::{Probe, Role};
use crate::{Error, Snapshot, TelemetryConfig};

/// How often a driver that is missing or unusable is tried again: it may load after we start.
const SEARCH_EVERY: Duration = Duration::from_secs(30);
/// The time between the first two readings, from which the first rates come.
const FIRST_INTERVAL: Duration = Duration::from_millis(100);
/// How long a drop waits for threads, which lets them shut NVML down and end child processes.
const STOP_PATIENCE: Duration = Duration::from_millis(200);

/// Polls the host and every device in the background, until the last clone is dropped.
///
/// Each device and each slow call has its own thread, so a hung driver costs only its own
/// readings, which are dropped once they are old.
#[derive(Clone)]
pub struct Sampler(Arc<Owner>);

/// The threads hold `Shared` too. Only samplers hold this, so its drop stops the threads.
struct Owner(Arc<Shared>);

struct Shared {
    config: TelemetryConfig,
    /// Never held across a call to a driver.
    board: Mutex<Board>,
    stop: Stop,
}

impl Sampler {
    /// Starts polling, and returns at once.
    pub fn start(config: TelemetryConfig) -> Result<Self, Error> {
        let TelemetryConfig { root, interval, .. } = &config;
        if !(Duration::from_millis(10)..=Duration::from_secs(86_400)).contains(interval) {
            return Err(Error::BadInterval { interval: *interval });
        }
        root.read_dir().map_err(|cause| Error::Root { path: root.clone(), cause })?;
        let board = Mutex::new(Board::new(&config));
        let owner = Owner(Arc::new(Shared { config, board, stop: Stop::default() }));
        for section in 0..BACKENDS.len() {
            owner.0.spawn(move |shared| shared.search(section))?;
        }
        Ok(Self(Arc::new(owner)))
    }

    /// Waits until every device has answered once, or is overdue with its first answer.
    pub fn wait_for_readings(&self) {
        while !self.is_settled() {
            thread::sleep(Duration::from_millis(5));
        }
    }

    /// Waits until every reading has been taken anew after this call, or is overdue.
    pub fn wait_for_new_readings(&self) {
        let now = Instant::now();
        self.wait_for_readings();
        while !self.shared().board().is_newer_than(now) {
            thread::sleep(Duration::from_millis(5));
        }
    }

    /// The latest readings. It never waits for a driver.
    pub fn snapshot(&self) -> Snapshot {
        self.shared().board().snapshot()
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.shared().board().is_settled()
    }

    pub(crate) fn config(&self) -> &TelemetryConfig {
        &self.shared().config
    }

    fn shared(&self) -> &Shared {
        let Owner(shared) = &*self.0;
        shared
    }
}

impl Shared {
    fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn spawn(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>) + Send + 'static,
    ) -> Result<(), Error> {
        let shared = Arc::clone(self);
        let thread = thread::Builder::new().name("tallow-smi".into());
        thread.spawn(move || work(&shared)).map(drop).map_err(|cause| Error::Thread { cause })
    }

    fn search(self: &Arc<Self>, section: usize) {
        let (_, find) = BACKENDS[section];
        let mut has_warned = false;
        let found = loop {
            match unless_it_panics(|| find(&self.config)) {
                Ok(found) => {
                    self.board().found(section, &found);
                    if !found.probes.is_empty() {
                        break found;
                    }
                }
                Err(reason) => {
                    if !has_warned {
                        has_warned = true;
                        warn(section, &reason);
                    }
                    self.board().unusable(section, reason);
                }
            }
            if self.stop.comes_within(SEARCH_EVERY) {
                return;
            }
        };
        for (slot, probe) in found.probes.into_iter().enumerate() {
            if let Err(error) = self.spawn(move |shared| shared.poll(section, slot, probe)) {
                self.board().post(section, slot, Instant::now(), Err(error.to_string()));
            }
        }
    }

    fn poll(&self, section: usize, slot: usize, mut probe: Probe) {
        let mut is_primed = false;
        loop {
            let start = Instant::now();
            let outcome = unless_it_panics(&mut probe.read);
            let is_done = probe.role == Role::Identity && outcome.is_ok();
            is_primed |= !matches!(outcome, Ok(None));
            let new_failure = self.board().post(section, slot, start, outcome);
            if let Some(failure) = new_failure {
                warn(section, &failure);
            }
            let mut interval = self.config.interval;
            if !is_primed {
                interval = interval.min(FIRST_INTERVAL);
            }
            let took = start.elapsed();
            let pause = interval.saturating_sub(took).max(probe.role.rest_after(took));
            if is_done || self.stop.comes_within(pause) {
                return;
            }
        }
    }
}

fn unless_it_panics<T>(call: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|_| Err("reading it panicked".into()))
}

fn warn(section: usize, problem: &str) {
    if let Some(kind) = BACKENDS[section].0 {
        log::warn!("{kind} telemetry: {problem}");
    }
}

impl Drop for Owner {
    /// A thread that hangs in a driver is left behind.
    fn drop(&mut self) {
        self.0.stop.raise();
        let start = Instant::now();
        while Arc::strong_count(&self.0) > 1 && start.elapsed() < STOP_PATIENCE {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

impl fmt::Debug for Sampler {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Sampler").field(self.config()).finish()
    }
}

/// Cuts the sleep of background threads short.
#[derive(Debug, Default)]
pub(crate) struct Stop {
    is_raised: Mutex<bool>,
    raised: Condvar,
}

impl Stop {
    pub(crate) fn raise(&self) {
        *self.is_raised.lock().unwrap_or_else(PoisonError::into_inner) = true;
        self.raised.notify_all();
    }

    pub(crate) fn comes_within(&self, time: Duration) -> bool {
        let is_raised = self.is_raised.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = self.raised.wait_timeout_while(is_raised, time, |is_raised| !*is_raised);
        *waited.unwrap_or_else(PoisonError::into_inner).0
    }
}
