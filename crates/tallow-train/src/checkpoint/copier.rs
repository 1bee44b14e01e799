//! The thread that makes a run's copies.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use super::copies::Copies;
use crate::Error;

enum Request {
    Copy,
    /// Tries once more if the last copy failed. The answer comes once all earlier requests are done.
    Finish(Sender<Result<(), Error>>),
}

#[derive(Debug)]
pub(super) struct Copier {
    requests: Option<Sender<Request>>,
    thread: Option<JoinHandle<()>>,
}

impl Copier {
    pub(super) fn start(copies: Copies) -> Self {
        let (requests, received) = channel();
        let thread = std::thread::spawn(move || serve(copies, received));
        Self { requests: Some(requests), thread: Some(thread) }
    }

    pub(super) fn wake(&self) {
        self.send(Request::Copy);
    }

    pub(super) fn finish(&self) -> Result<(), Error> {
        let (asker, answer) = channel();
        self.send(Request::Finish(asker));
        answer.recv().expect("the copier does not panic")
    }

    fn send(&self, request: Request) {
        if let Some(requests) = &self.requests {
            let _ = requests.send(request);
        }
    }
}

impl Drop for Copier {
    /// Finishes the copies that are due.
    fn drop(&mut self) {
        self.requests = None;
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

fn serve(mut copies: Copies, requests: Receiver<Request>) {
    // An earlier job may have ended before its last copy.
    let mut is_behind = true;
    for request in requests {
        match request {
            Request::Copy => {
                let outcome = copies.catch_up();
                is_behind = outcome.is_err();
                if let Err(error) = outcome {
                    warn(&error);
                }
            }
            Request::Finish(asker) => {
                let outcome = if is_behind { copies.catch_up() } else { Ok(()) };
                is_behind = outcome.is_err();
                let _ = asker.send(outcome);
            }
        }
    }
}

fn warn(error: &Error) {
    match error {
        Error::SharedPlace { .. } => log::error!("checkpoints are not being copied: {error}"),
        _ => log::warn!("a checkpoint was not copied: {error}; the next save tries again"),
    }
}
