//! Where the bytes of an image, a depth map or a mask are.

use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};

use tallow_files::{PathContext, StoredFile, Watch};
use tallow_loader::Fingerprint;

use super::chunk::Slice;
use super::store::Packed;
use crate::Error;
use crate::retry::unless_of_storage;

/// Room for 16-bit RGBA that does not compress, and for metadata.
const MAX_FILE_BYTES_PER_PIXEL: u64 = 9;
const EXCERPT_BYTES: u64 = 4096;

#[derive(Clone, Debug)]
pub(super) struct Stored {
    /// Its file, or what it is called where it has none of its own.
    pub(super) path: PathBuf,
    pub(super) bytes: u64,
    pub(super) place: Place,
}

#[derive(Clone, Debug)]
pub(super) enum Place {
    /// Its absolute path, which holds when the working folder changes.
    File(PathBuf),
    Chunk(Slice),
    Store(Packed),
    /// It is listed, and not there.
    Nowhere,
}

impl Stored {
    pub(super) fn is_there(&self) -> bool {
        !matches!(self.place, Place::Nowhere)
    }

    pub(super) fn read(&self, max_pixels: u64) -> Result<Vec<u8>, Error> {
        let limit = max_pixels.saturating_mul(MAX_FILE_BYTES_PER_PIXEL).max(1 << 26);
        let read = match &self.place {
            Place::File(file) => tallow_files::read_bounded(file, limit).map_err(Error::from),
            Place::Chunk(slice) => slice.read(&self.path),
            Place::Store(packed) => packed.read(&self.path),
            Place::Nowhere => return Err(Error::invalid(&self.path, "there is no such file")),
        };
        read.map_err(gone_since_opened)
    }

    /// Fails if it is a file of its own that has changed. Chunks and stores check their own reads.
    pub(super) fn check_unchanged(&self, watch: Watch) -> Result<(), Error> {
        match &self.place {
            Place::File(file) => Ok(watch.check(file, self.bytes)?),
            _ => Ok(()),
        }
    }

    /// A hash of the bytes at its middle, where a compressed image's pixels are. `None` if it is
    /// damaged, and an error only if storage fails.
    pub(super) fn excerpt_hash(&self) -> Result<Option<u64>, Error> {
        let start = self.bytes.saturating_sub(EXCERPT_BYTES) / 2;
        let middle = start..self.bytes.min(start + EXCERPT_BYTES);
        let excerpt = match &self.place {
            Place::File(file) => read_range(file, middle),
            Place::Chunk(slice) => slice.part(middle).read(&self.path),
            Place::Store(packed) => return Ok(packed.excerpt_hash),
            Place::Nowhere => return Ok(None),
        };
        let Ok(excerpt) = unless_of_storage(excerpt)? else { return Ok(None) };
        Ok(Some(Fingerprint::new().bytes(&excerpt).finish()))
    }
}

fn read_range(path: &Path, range: Range<u64>) -> Result<Vec<u8>, Error> {
    let file = StoredFile::open(path)?;
    Ok(file.read(range).at(path, "read")?.to_vec())
}

/// A file that has been seen and is now missing is a failure of storage, such as a lost mount.
pub(super) fn gone_since_opened(error: Error) -> Error {
    match error {
        Error::File(tallow_files::Error::Io { path, cause, .. })
            if cause.kind() == ErrorKind::NotFound =>
        {
            Error::Changed {
                path,
                cause: "it was there when the scenes were opened, and is gone".into(),
            }
        }
        other => other,
    }
}
