use std::io;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

/// A file that could not be read or written. Every message names the file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what its fields are")]
pub enum Error {
    /// The system refused.
    #[error("{path}: cannot {action}: {cause}")]
    Io { path: PathBuf, action: &'static str, cause: io::Error },
    /// The file is something else than was asked for.
    #[error("{path}: expected {expected}, found {found}")]
    WrongKind { path: PathBuf, expected: String, found: String },
    /// The file was written by a later release.
    #[error(
        "{path}: this {format} has version {found}, newer than version {known} that this release \
         reads; upgrade Tallow"
    )]
    NewerVersion { path: PathBuf, format: &'static str, found: u32, known: u32 },
    #[error("{path}: another process is writing it")]
    Busy { path: PathBuf },
    #[error("{path} is no part of a {kind}, and would be lost; move it, or name another place")]
    NotOurs { path: PathBuf, kind: &'static str },
    #[error("{path}: writing there would replace the input {input}; name another place")]
    OverInput { path: PathBuf, input: PathBuf },
    /// The file is larger than any sound file of its kind.
    #[error("{path}: larger than the limit of {limit_bytes} bytes for this kind of file")]
    TooLarge { path: PathBuf, limit_bytes: u64 },
}

/// Adds the path and the attempted action to an I/O error.
pub trait PathContext<T> {
    /// `action` completes the sentence "cannot …".
    fn at(self, path: &Path, action: &'static str) -> Result<T, Error>;
}

impl<T> PathContext<T> for io::Result<T> {
    fn at(self, path: &Path, action: &'static str) -> Result<T, Error> {
        self.map_err(|cause| Error::Io { path: path.to_owned(), action, cause })
    }
}

/// Whether trying again may succeed. False where the error says something of the data, such as that
/// a file is not there, and true where it says something of the machine or the network.
pub fn may_pass(error: &io::Error) -> bool {
    use io::ErrorKind::*;
    let is_about_path = matches!(
        error.kind(),
        NotFound | PermissionDenied | NotADirectory | IsADirectory | InvalidFilename
    );
    let is_about_content =
        matches!(error.kind(), InvalidInput | InvalidData | UnexpectedEof | Unsupported);
    !is_about_path && !is_about_content && Errno::from_io_error(error) != Some(Errno::LOOP)
}
