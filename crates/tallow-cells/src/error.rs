use std::path::{Path, PathBuf};

use tallow_anndata::Error as AnnDataError;
use tallow_anndata::internal::listed;

/// Why a screen could not be opened or loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what its fields are")]
pub enum Error {
    #[error(transparent)]
    File(#[from] tallow_files::Error),
    #[error(transparent)]
    Loader(#[from] tallow_loader::Error),
    #[error(transparent)]
    Delta(#[from] tallow_delta::Error),
    /// A file is wrong, or does not fit the config. `cause` begins with the place in it.
    #[error("{path}: {cause}")]
    Invalid { path: PathBuf, cause: String },
    /// A column, a layer, a label or a name was asked for that is not among those `there`.
    #[error("{path}: there is no {what} {name:?}; there are {}", listed(there))]
    Missing { path: PathBuf, what: &'static str, name: String, there: Vec<String> },
}

impl Error {
    pub(crate) fn setting(setting: &'static str, problem: impl Into<String>) -> Self {
        tallow_loader::Error::BadSetting { setting, problem: problem.into() }.into()
    }

    pub(crate) fn invalid(path: &Path, cause: impl ToString) -> Self {
        Self::Invalid { path: path.into(), cause: cause.to_string() }
    }

    pub(crate) fn missing(path: &Path, what: &'static str, name: &str, there: &[String]) -> Self {
        Self::Missing { path: path.into(), what, name: name.into(), there: there.into() }
    }
}

impl From<AnnDataError> for Error {
    /// The reader's errors become this crate's own variants, so that a caller matches on one kind.
    fn from(error: AnnDataError) -> Self {
        match error {
            AnnDataError::File(error) => Self::File(error),
            AnnDataError::Invalid { path, cause } => Self::Invalid { path, cause },
            AnnDataError::Missing { path, what, name, there } => {
                Self::Missing { path, what, name, there }
            }
            AnnDataError::BadArgument { argument, problem } => Self::setting(argument, problem),
        }
    }
}
