use std::path::{Path, PathBuf};

use tallow_files::Split;
use tallow_tfrecord::Location;

/// Why tokens could not be opened, converted or loaded.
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
    /// The file is cut, damaged, or at odds with its index.
    #[error("{path}: {cause}")]
    Invalid { path: PathBuf, cause: String },
    #[error(
        "{path}: no header or side file says how wide its ids are; set `dtype` (--dtype u16 or \
         u32), or restore its .idx or .metadata if it had one"
    )]
    NeedsDtype { path: PathBuf },
    #[error("{path}: Parquet and Arrow are not read in place; run `tallow tokens convert` first")]
    NeedsConversion { path: PathBuf },
    #[error("{path} holds no {wanted}")]
    NoFiles { path: PathBuf, wanted: &'static str },
    #[error(
        "{path}: `fit` packs documents, and no index says where they end; set `eos` (--eos) or \
         `bos` (--bos)"
    )]
    NoDocuments { path: PathBuf },
    #[error(
        "{path}: {tokens} tokens for {purpose} cannot fill a row of {seq_len} inputs and one more \
         label; lower seq_len, or add data"
    )]
    NoRows { path: PathBuf, purpose: &'static str, tokens: u64, seq_len: u64 },
    #[error(
        "{path}: no chat for {purpose} reaches its first answer within a row of {seq_len} inputs; \
         raise seq_len"
    )]
    NoAnswers { path: PathBuf, purpose: &'static str, seq_len: u64 },
    /// The split is absent or empty.
    #[error("{path} has no {split} split: {remedy}")]
    NoSplit { path: PathBuf, split: Split, remedy: String },
    #[error(
        "{folder} holds {found} record(s), but {packed} were packed into it: a shard is missing, \
         cut or there twice; restore it, or correct the counts in vocabulary.json"
    )]
    NotAsPacked { folder: PathBuf, found: u64, packed: u64 },
    #[error(
        "{path}, token {token}: the id {id} does not fit a vocabulary of {vocab_size}; are \
         `vocab_size` and `dtype` right?"
    )]
    UnknownId { path: PathBuf, token: u64, id: u32, vocab_size: u32 },
    #[error(
        "{at}: {found} tokens, where seq_len + 1 is {expected}; set seq_len, or `pad` for shorter \
         records and `cut` for longer ones"
    )]
    Length { at: Location, found: usize, expected: usize },
    #[error("{at}: {found} token(s) cannot make an input and a label; set seq_len and `pad`")]
    TooShort { at: Location, found: usize },
    #[error("{at}: the id {id} at position {position} does not fit a vocabulary of {vocab_size}")]
    IdOutOfVocabulary { at: Location, position: usize, id: u32, vocab_size: u32 },
}

impl Error {
    pub(crate) fn invalid(path: &Path, cause: impl Into<String>) -> Self {
        Self::Invalid { path: path.into(), cause: cause.into() }
    }

    pub(crate) fn setting(setting: &'static str, problem: impl Into<String>) -> Self {
        tallow_loader::Error::BadSetting { setting, problem: problem.into() }.into()
    }
}
