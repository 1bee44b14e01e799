use std::fmt;
use std::path::PathBuf;

/// Where a record is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The file.
    pub path: PathBuf,
    /// The record's number in the file, from 0.
    pub record: u64,
    /// The offset of its header. In a compressed file it counts inflated bytes.
    pub byte: u64,
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}, record {} at byte {}", self.path.display(), self.record, self.byte)
    }
}

/// What is wrong with a record's framing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what its fields are")]
pub enum Damage {
    #[error("length checksum mismatch")]
    LengthChecksum,
    #[error("data checksum mismatch")]
    DataChecksum,
    #[error("the file is cut short: the record needs {needed} bytes, and {found} are left")]
    Cut { needed: u64, found: u64 },
    #[error("the compressed stream is damaged or cut short ({cause})")]
    Stream { cause: String },
    #[error("this is no TFRecord file, but {kind}")]
    OtherKind { kind: &'static str },
    #[error(
        "the file has changed since it was indexed; open it again, after `tallow records index` if it has a tallow.index"
    )]
    Changed,
}

/// Why a file or a record could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what its fields are")]
pub enum Error {
    #[error(transparent)]
    File(#[from] tallow_files::Error),
    #[error("{at}: {damage}")]
    Damaged { at: Location, damage: Damage },
    #[error(
        "{at}: a length of {length} bytes is over the limit of {limit}; raise max_record_bytes \
         if that length is right"
    )]
    TooLong { at: Location, length: u64, limit: u64 },
    #[error("{at}: not an Example message ({cause})")]
    NotAnExample { at: Location, cause: String },
    #[error("{at}: no feature {name:?}; the record has {found:?}")]
    MissingFeature { at: Location, name: String, found: Vec<String> },
    #[error(
        "{at}: the feature {name:?} holds {kind} values, not int64{}",
        if *kind == "bytes" { "; if they are an array's raw bytes, set `dtype`" } else { "" }
    )]
    NotIntegers { at: Location, name: String, kind: &'static str },
    #[error("{at}: the id {id} at position {position} of {name:?} does not fit in a u32")]
    IdOutOfRange { at: Location, name: String, position: usize, id: i64 },
    #[error("{path}: there is no record {record} among its {records}")]
    NoSuchRecord { path: PathBuf, record: u64, records: u64 },
    #[error(
        "{path}: a compressed file can only be read in sequence; use the block order, or inflate it with `tallow records \
         convert --compression none`"
    )]
    NoRandomAccess { path: PathBuf },
    #[error(
        "{folder} has no file named like *.tfrecord, in itself or in the folders directly in it"
    )]
    NoShards { folder: PathBuf },
}
