//! The thread that keeps a run's event files up to date while it trains.

use std::path::Path;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread;
use std::time::Duration;

use tallow_files::PathContext;
use tallow_runs::{EventFiles, RunInfo};

use crate::Error;

const UPDATE_EVERY: Duration = Duration::from_secs(1);
/// After a failure the files are written anew, which takes a pass over the journal.
const RETRY_EVERY: Duration = Duration::from_secs(30);

/// Dropping it waits for the last update.
#[derive(Debug)]
pub(crate) struct LiveEvents {
    /// Nothing is sent: each side ends by dropping its sender.
    training: Option<Sender<()>>,
    writing: Mutex<Receiver<()>>,
    patience: Duration,
}

impl LiveEvents {
    pub(crate) fn start(run: RunInfo, logdir: &Path, patience: Duration) -> Result<Self, Error> {
        // Absolute, so that a program may change its directory while it runs.
        let absolute = std::path::absolute(logdir).at(logdir, "find")?;
        let (training, ended) = channel();
        let (is_writing, writing) = channel();
        let work = move || {
            keep_writing(&run, &absolute, &ended);
            drop(is_writing);
        };
        let thread = thread::Builder::new().name("tallow-events".into());
        thread.spawn(work).at(logdir, "start a thread for")?;
        Ok(Self { training: Some(training), writing: writing.into(), patience })
    }
}

impl Drop for LiveEvents {
    fn drop(&mut self) {
        self.training = None;
        let waited = self.writing.get_mut().map(|writing| writing.recv_timeout(self.patience));
        if let Ok(Err(RecvTimeoutError::Timeout)) = waited {
            log::warn!(
                "TensorBoard's files may lack the run's end; `tallow runs export` writes them"
            );
        }
    }
}

fn keep_writing(run: &RunInfo, logdir: &Path, ended: &Receiver<()>) {
    let mut files: Option<EventFiles> = None;
    let mut has_failed = false;
    let mut is_last = false;
    loop {
        let outcome = match files.take() {
            Some(mut files) => files.update().map(|()| files),
            None => EventFiles::export(run, logdir),
        };
        match outcome {
            Ok(written) => files = Some(written),
            Err(error) if !has_failed => {
                has_failed = true;
                log::warn!("{error}; the run is safe in its journal, and TensorBoard's files wait");
            }
            Err(_) => {}
        }
        if is_last {
            return;
        }
        let pause = if files.is_some() { UPDATE_EVERY } else { RETRY_EVERY };
        is_last = ended.recv_timeout(pause) != Err(RecvTimeoutError::Timeout);
    }
}
