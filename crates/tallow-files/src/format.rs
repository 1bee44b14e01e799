use std::path::Path;

use crate::{Error, identify};

/// A stored format. Binary files begin with its eight magic bytes and its version
/// (`u32`, little-endian).
///
/// ```
/// use tallow_files::Format;
///
/// const NOTES: Format = Format::new("notes file", *b"MYNOTES\0", 1);
///
/// let folder = tempfile::tempdir()?;
/// let path = folder.path().join("notes");
/// tallow_files::write_atomically(&path, &NOTES.header())?;
/// assert_eq!(NOTES.check_header(&path, &std::fs::read(&path)?)?, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Format {
    name: &'static str,
    magic: [u8; 8],
    version: u32,
}

impl Format {
    /// The length of [`header`](Self::header).
    pub const HEADER_BYTES: usize = 12;

    /// `version` is the newest that the caller reads, and the one that it writes.
    pub const fn new(name: &'static str, magic: [u8; 8], version: u32) -> Self {
        Self { name, magic, version }
    }

    /// The bytes that a new file begins with.
    pub fn header(&self) -> [u8; Self::HEADER_BYTES] {
        let mut header = [0; Self::HEADER_BYTES];
        header[..8].copy_from_slice(&self.magic);
        header[8..].copy_from_slice(&self.version.to_le_bytes());
        header
    }

    /// Fails if `path` holds another kind of file, which writing this format there would destroy.
    pub fn check_replaceable(&self, path: &Path) -> Result<(), Error> {
        crate::check_replaceable(path, self.name, |head| head.starts_with(&self.magic))
    }

    /// The version of the file that begins with `head`, unless it is another kind of file or
    /// from a later release.
    pub fn check_header(&self, path: &Path, head: &[u8]) -> Result<u32, Error> {
        let version = head.strip_prefix(&self.magic).and_then(|rest| rest.first_chunk());
        match version.map(|bytes| u32::from_le_bytes(*bytes)) {
            Some(found) if found > self.version => Err(Error::NewerVersion {
                path: path.to_owned(),
                format: self.name,
                found,
                known: self.version,
            }),
            Some(found) if found > 0 => Ok(found),
            _ => Err(Error::WrongKind {
                path: path.to_owned(),
                expected: format!("a {}", self.name),
                found: identify(head).unwrap_or("another kind of file, or a damaged one").into(),
            }),
        }
    }
}
