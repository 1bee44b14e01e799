//! The thread that mirrors a run while it trains.

use std::ops::ControlFlow;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use tallow_files::PathContext;
use tallow_runs::RunInfo;

use crate::mirror::Mirror;
use crate::{Client, Error};

const PASS_EVERY: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct LiveMirror {
    pub(crate) client: Client,
    pub(crate) run: RunInfo,
    shared: Arc<(Mutex<State>, Condvar)>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct State {
    phase: Phase,
    pub(crate) mlflow_run_id: Option<String>,
    /// Why the latest pass failed.
    pub(crate) failure: Option<String>,
    pub(crate) waiting_artifacts: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Phase {
    #[default]
    Training,
    /// The journal is closed, and its owner is waiting.
    Ending,
    /// Everything is sent.
    Sent,
    /// Waiting longer would not help, or the owner has stopped waiting.
    GivenUp,
}

impl State {
    pub(crate) fn is_sent(&self) -> bool {
        self.phase == Phase::Sent
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl LiveMirror {
    pub(crate) fn start(client: Client, run: RunInfo) -> Result<Self, Error> {
        let shared = Arc::<(Mutex<State>, Condvar)>::default();
        // The loop has its own backoff, which the run's end can cut short.
        let mirror = Mirror::new(client.without_retries(), run.clone(), true);
        let theirs = Arc::clone(&shared);
        let thread = thread::Builder::new().name("tallow-mlflow".into());
        thread
            .spawn(move || keep_mirroring(mirror, &theirs.0, &theirs.1))
            .at(&run.folder, "start a thread for")?;
        Ok(Self { client, run, shared })
    }

    /// Waits for the rest to be sent. The thread is not joined, since it may be stuck in a request:
    /// it ends by itself after that.
    pub(crate) fn finish(&self, patience: Duration) -> State {
        let (state, changed) = &*self.shared;
        let mut state = lock(state);
        state.phase = Phase::Ending;
        changed.notify_all();
        let waited =
            changed.wait_timeout_while(state, patience, |state| state.phase == Phase::Ending);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
        if state.phase == Phase::Ending {
            state.phase = Phase::GivenUp;
            changed.notify_all();
        }
        state.clone()
    }
}

fn keep_mirroring(mut mirror: Mirror, state: &Mutex<State>, changed: &Condvar) {
    let mut carry_on = |_, _| {
        if lock(state).phase == Phase::GivenUp {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    let mut failures = 0;
    let mut phase = Phase::Training;
    while matches!(phase, Phase::Training | Phase::Ending) {
        let is_last = phase == Phase::Ending;
        let mut outcome = mirror.pass(is_last, &mut carry_on);
        match (&outcome, failures) {
            (Err(error), 0) => {
                log::warn!("{error}; the run is safe on disk, and sending it is tried again")
            }
            (Ok(()), 1..) if !is_last => log::info!("{} answers again", mirror.client.uri()),
            _ => {}
        }
        if is_last
            && outcome.is_ok()
            && let Some(failure) = mirror.uploads.failure.take()
        {
            outcome = Err(failure);
        }
        let mut pause = match &outcome {
            Ok(()) => PASS_EVERY,
            Err(error) => mirror.client.transport.wait_after(error, failures),
        };
        failures = if outcome.is_ok() { 0 } else { failures.saturating_add(1) };

        let mut state = lock(state);
        state.mlflow_run_id.clone_from(&mirror.mlflow_run_id);
        state.failure = outcome.as_ref().err().map(Error::to_string);
        state.waiting_artifacts = mirror.uploads.waiting();
        // Only a pass that began after the journal was closed can have sent all of it.
        if is_last && state.phase == Phase::Ending {
            match outcome {
                Ok(()) => state.phase = Phase::Sent,
                Err(Error::Refused { retry_after: Some(_), .. }) => {}
                Err(error) if error.is_passing() || error.is_missing() => {
                    pause = pause.min(PASS_EVERY)
                }
                Err(_) => state.phase = Phase::GivenUp,
            }
            changed.notify_all();
        }
        let woken = changed.wait_timeout_while(state, pause, |state| state.phase == phase);
        phase = woken.unwrap_or_else(PoisonError::into_inner).0.phase;
    }
}
