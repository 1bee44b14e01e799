/// Returned by a check that finds, once it runs, that it does not apply.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Skip(pub(crate) String);
