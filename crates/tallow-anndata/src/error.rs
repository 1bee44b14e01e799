use std::path::{Path, PathBuf};

/// Why AnnData could not be opened or read.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's message says what its fields are")]
pub enum Error {
    #[error(transparent)]
    File(#[from] tallow_files::Error),
    /// A file is wrong. `cause` begins with the place in it.
    #[error("{path}: {cause}")]
    Invalid { path: PathBuf, cause: String },
    /// A column, a layer or an embedding was asked for that is not among those `there`.
    #[error("{path}: there is no {what} {name:?}; there are {}", listed(there))]
    Missing { path: PathBuf, what: &'static str, name: String, there: Vec<String> },
    /// The caller asked for something that no file could give.
    #[error("{argument} {problem}")]
    BadArgument { argument: &'static str, problem: String },
}

impl Error {
    pub(crate) fn invalid(path: &Path, cause: impl ToString) -> Self {
        Self::Invalid { path: path.into(), cause: cause.to_string() }
    }

    pub(crate) fn missing(path: &Path, what: &'static str, name: &str, there: &[String]) -> Self {
        Self::Missing { path: path.into(), what, name: name.into(), there: there.into() }
    }
}

/// The first of some names, quoted and joined for a message.
pub fn listed(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 40;
    let shown: Vec<_> =
        names.iter().take(SHOWN).map(|name| format!("{:?}", name.as_ref())).collect();
    match names.len() {
        0 => "none".into(),
        1..=SHOWN => shown.join(", "),
        count => format!("{} and {} more", shown.join(", "), count - SHOWN),
    }
}
