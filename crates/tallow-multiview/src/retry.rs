//! Tries again where storage fails, so that no batch depends on when it was read.

use std::error::Error as StdError;
use std::io;
use std::time::Duration;

use crate::{Error, SourceError};

const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub(crate) trait Failure: std::fmt::Display {
    fn as_error(&self) -> &(dyn StdError + 'static);

    /// Whether the storage failed or changed, which no stand-in may hide. Bad data stay bad.
    fn may_pass(&self) -> bool {
        causes(self.as_error()).any(|cause| {
            matches!(cause.downcast_ref(), Some(Error::Changed { .. }))
                || io_error(cause).is_some_and(tallow_files::may_pass)
        })
    }

    fn is_worth_a_retry(&self) -> bool {
        let has_changed =
            causes(self.as_error()).filter_map(io_error).any(tallow_files::is_of_change);
        self.may_pass() && !has_changed
    }
}

impl Failure for Error {
    fn as_error(&self) -> &(dyn StdError + 'static) {
        self
    }
}

impl Failure for SourceError {
    fn as_error(&self) -> &(dyn StdError + 'static) {
        &**self
    }
}

/// The error, and then each one's source.
fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

fn io_error<'a>(error: &'a (dyn StdError + 'static)) -> Option<&'a io::Error> {
    let file_error = match error.downcast_ref() {
        Some(Error::File(inner)) => Some(inner),
        _ => error.downcast_ref(),
    };
    match file_error {
        Some(tallow_files::Error::Io { cause, .. }) => Some(cause),
        _ => error.downcast_ref(),
    }
}

/// Waits twice as long before each retry. If the result is an error that
/// [may pass](Failure::may_pass), every retry has failed.
pub(crate) fn with_retries<T, E: Failure>(
    retries: u32,
    mut attempt: impl FnMut() -> Result<T, E>,
) -> Result<T, E> {
    let mut wait = FIRST_WAIT;
    for retry in 0..retries {
        match attempt() {
            Err(error) if error.is_worth_a_retry() && retry == 0 => {
                log::warn!("{error}; trying again")
            }
            Err(error) if error.is_worth_a_retry() => {}
            outcome => return outcome,
        }
        std::thread::sleep(wait);
        wait = (2 * wait).min(LONGEST_WAIT);
    }
    attempt()
}

/// Separates a failure of the storage, which becomes the outer error, from one of the data.
pub(crate) fn unless_passing<T, E: Failure>(outcome: Result<T, E>) -> Result<Result<T, E>, E> {
    match outcome {
        Err(error) if error.may_pass() => Err(error),
        lasting => Ok(lasting),
    }
}
