use std::path::{Path, PathBuf};

/// Why a cache could not be written, opened or used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what its fields are")]
pub enum Error {
    #[error(transparent)]
    File(#[from] tallow_files::Error),
    /// An input or a request is wrong. `cause` begins with the place in it.
    #[error("{path}: {cause}")]
    Invalid { path: PathBuf, cause: String },
    /// A row cannot be stored.
    #[error("{path}: cell {cell:?}, row {row}: {cause}")]
    BadRow { path: PathBuf, cell: String, row: usize, cause: String },
    #[error("{path}: the cache is damaged: {cause}; copy or make it again")]
    Damaged { path: PathBuf, cause: String },
    #[error("{path}: there is no cell {cell:?}")]
    UnknownCell { path: PathBuf, cell: String },
}

impl Error {
    pub(crate) fn invalid(path: &Path, cause: impl ToString) -> Self {
        Self::Invalid { path: path.into(), cause: cause.to_string() }
    }
}
