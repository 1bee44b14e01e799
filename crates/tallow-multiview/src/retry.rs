//! Tries again where storage fails, so that no batch depends on when it was read.

use std::error::Error as StdError;
use std::io;
use std::time::Duration;

use crate::{Error, SourceError};

const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub(crate) trait Failure: std::fmt::Display {
    /// Whether the storage failed, so that another try may succeed. Bad data stay bad.
    fn may_pass(&self) -> bool;
}

impl Failure for Error {
    fn may_pass(&self) -> bool {
        is_of_storage(self)
    }
}

impl Failure for SourceError {
    fn may_pass(&self) -> bool {
        let outermost: &(dyn StdError + 'static) = &**self;
        std::iter::successors(Some(outermost), |&error| error.source()).any(is_of_storage)
    }
}

fn is_of_storage(error: &(dyn StdError + 'static)) -> bool {
    let file_error = match error.downcast_ref() {
        Some(Error::Changed { .. }) => return true,
        Some(Error::File(inner)) => Some(inner),
        _ => error.downcast_ref(),
    };
    let io_error = match file_error {
        Some(tallow_files::Error::Io { cause, .. }) => Some(cause),
        _ => error.downcast_ref::<io::Error>(),
    };
    io_error.is_some_and(tallow_files::may_pass)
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
            Err(error) if error.may_pass() && retry == 0 => log::warn!("{error}; trying again"),
            Err(error) if error.may_pass() => {}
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
