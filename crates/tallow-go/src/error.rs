use std::path::PathBuf;

use tallow_tfrecord::Location;

use crate::Split;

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
    Loader(#[from] tallow_loader::Error),
    #[error("{path}, line {line}: {cause}")]
    Sgf { path: PathBuf, line: usize, cause: String },
    #[error("{path}, game {game}: {cause}")]
    Unpackable { path: PathBuf, game: usize, cause: String },
    #[error("nothing to pack: {files} SGF file(s) found, and {skipped} file(s) or game(s) skipped")]
    NothingToPack { files: usize, skipped: u64 },
    #[error("{path} is not from an earlier pack, and would be replaced; choose another folder")]
    NotOurs { path: PathBuf },
    #[error("{path}: another process is packing into this folder")]
    Busy { path: PathBuf },
    #[error("{path}: {cause}")]
    Manifest { path: PathBuf, cause: String },
    #[error("token {position}: {cause}")]
    Token { position: usize, cause: String },
    #[error("{folder} has no {split} split: expected shards in {folder}/{split}/*.tfrecord")]
    MissingSplit { folder: PathBuf, split: Split },
    #[error("{folder} is empty: no records in {shards} file(s) named like *.tfrecord")]
    EmptySplit { folder: PathBuf, shards: usize },
    #[error(
        "{folder} holds {found} record(s), but {packed} were packed into it: a shard is missing, \
         cut or there twice; restore it, or correct the counts in vocabulary.json"
    )]
    NotAsPacked { folder: PathBuf, found: u64, packed: u64 },
    #[error(
        "{at}: {found} tokens, where seq_len + 1 is {expected}; set seq_len, or `pad` for shorter \
         records and `cut` for longer ones"
    )]
    Length { at: Location, found: usize, expected: usize },
    #[error("{at}: {found} token(s) cannot make an input and a label; set seq_len and `pad`")]
    TooShort { at: Location, found: usize },
    #[error("{at}: the id {id} at position {position} does not fit a vocabulary of {vocab_size}")]
    IdOutOfVocabulary { at: Location, position: usize, id: u32, vocab_size: u32 },
    #[error("{path}: cannot unpack it: {cause}")]
    Archive { path: PathBuf, cause: String },
    #[error(transparent)]
    Tokens(tallow_tokens::Error),
}

impl From<tallow_tokens::Error> for Error {
    fn from(error: tallow_tokens::Error) -> Self {
        use tallow_tokens::Error as Inner;
        match error {
            Inner::File(error) => Self::File(error),
            Inner::Record(error) => Self::Record(error),
            Inner::Loader(error) => Self::Loader(error),
            Inner::Length { at, found, expected } => Self::Length { at, found, expected },
            Inner::TooShort { at, found } => Self::TooShort { at, found },
            Inner::IdOutOfVocabulary { at, position, id, vocab_size } => {
                Self::IdOutOfVocabulary { at, position, id, vocab_size }
            }
            other => Self::Tokens(other),
        }
    }
}

impl Error {
    pub(crate) fn setting(setting: &'static str, problem: impl Into<String>) -> Self {
        tallow_loader::Error::BadSetting { setting, problem: problem.into() }.into()
    }
}
