//! What a failure of a user's [`State`](crate::State) becomes.

use std::path::Path;

use crate::{Error, StateError};

/// One of this crate's own errors stays as it is.
pub(super) fn state_error(path: &Path, what: &str, cause: StateError) -> Error {
    match cause.downcast() {
        Ok(error) => *error,
        Err(cause) => Error::State { path: path.into(), problem: format!("{what}: {cause}") },
    }
}
