use std::path::PathBuf;

/// Why games could not be read, packed or loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what its fields are")]
pub enum Error {
    #[error(transparent)]
    File(#[from] tallow_files::Error),
    #[error(transparent)]
    Record(#[from] tallow_tfrecord::Error),
    #[error(transparent)]
    Tokens(#[from] tallow_tokens::Error),
    #[error("{setting} {problem}")]
    BadSetting { setting: &'static str, problem: String },
    #[error("{path}, line {line}: {cause}")]
    Sgf { path: PathBuf, line: usize, cause: String },
    #[error("{path}, game {game}: {cause}")]
    Unpackable { path: PathBuf, game: usize, cause: String },
    #[error("nothing to pack: {files} SGF file(s) found, and {skipped} file(s) or game(s) skipped")]
    NothingToPack { files: usize, skipped: u64 },
    #[error("token {position}: {cause}")]
    Token { position: usize, cause: String },
    #[error("{path}: cannot unpack it: {cause}")]
    Archive { path: PathBuf, cause: String },
}

impl Error {
    pub(crate) fn setting(setting: &'static str, problem: impl Into<String>) -> Self {
        Self::BadSetting { setting, problem: problem.into() }
    }
}
