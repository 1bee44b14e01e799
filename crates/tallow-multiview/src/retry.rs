//! Tries again where storage fails, so that no batch depends on when it was read.

use std::error::Error as StdError;
use std::io;
use std::time::Duration;

use crate::{Error, SourceError};

const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub(crate) trait Failure: std::fmt::Display {
    fn as_error(&self) -> &(dyn StdError + 'static);

    /// Whether the storage failed or a file changed. Such a scene must not be replaced, as one with
    /// bad data may be.
    fn is_of_storage(&self) -> bool {
        causes(self.as_error()).any(|cause| {
            matches!(cause.downcast_ref(), Some(Error::Changed { .. }))
                || io_error(cause).is_some_and(tallow_files::may_pass)
        })
    }

    /// A file that was written to fails every time. One that has gone may come back with its mount.
    fn is_worth_a_retry(&self) -> bool {
        let has_changed =
            causes(self.as_error()).filter_map(io_error).any(tallow_files::is_of_change);
        self.is_of_storage() && !has_changed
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

/// Tries up to `retries` more times while that is worth it, and waits twice as long each time.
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
pub(crate) fn unless_of_storage<T, E: Failure>(outcome: Result<T, E>) -> Result<Result<T, E>, E> {
    match outcome {
        Err(error) if error.is_of_storage() => Err(error),
        lasting => Ok(lasting),
    }
}
