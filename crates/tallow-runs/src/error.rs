use std::path::PathBuf;

/// Why a journal could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what its fields are")]
pub enum Error {
    #[error(transparent)]
    File(#[from] tallow_files::Error),
    #[error("{path}, byte {byte}: {length} damaged byte(s); the entries around them are sound")]
    Damaged { path: PathBuf, byte: u64, length: u64 },
    #[error("{folder} holds no run {wanted:?}")]
    NoSuchRun { folder: PathBuf, wanted: String },
    #[error("{wanted:?} fits several runs; give one of their ids: {}", ids.join(", "))]
    Ambiguous { wanted: String, ids: Vec<String> },
    #[error("{path}: the run is being written by another process, or elsewhere in this one")]
    Busy { path: PathBuf },
    #[error(
        "{path}: cannot write: {cause}; {unwritten_bytes} byte(s) are not written, and {dropped_points} point(s) were dropped"
    )]
    Unwritten { path: PathBuf, cause: String, unwritten_bytes: usize, dropped_points: u64 },
    #[error("{path}: an artifact needs a file name in UTF-8")]
    ArtifactName { path: PathBuf },
    #[error("an image cannot be {height} pixels high and {width} wide")]
    ImageSize { height: usize, width: usize },
    #[error("an RGB image {height} pixels high and {width} wide has {expected} bytes, not {found}")]
    ImageBytes { height: usize, width: usize, expected: usize, found: usize },
    #[error("{path}: the file is not the image that was logged")]
    ImageChanged { path: PathBuf },
}
