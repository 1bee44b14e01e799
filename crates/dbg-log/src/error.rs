use std::fmt;

use crate::SinkError;

/// What went wrong in logging. The logger goes on working after any of these.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Values that could not be used, one for each key. All other values were kept.
    #[error("{}", .0.iter().map(Failure::to_string).collect::<Vec<_>>().join("; "))]
    Values(Vec<Failure>),
    /// The value given as params has no names for its parts, or cannot be serialised.
    #[error("cannot log the params: {0}")]
    Params(String),
    /// The sink could not store everything.
    #[error("{0}")]
    Sink(SinkError),
}

/// A value that could not be used.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// The key that it was for.
    pub key: String,
    /// Why not.
    pub cause: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "metric {:?}: {}", self.key, self.cause)
    }
}
