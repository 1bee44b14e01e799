//! Recognises a shard wherever it has been moved, without reading it all.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tallow_files::{PathContext, StoredFile};
use xxhash_rust::xxh3::xxh3_64;

use super::records::Index;
use crate::{Error, ReadOptions, Reader};

const EXCERPTS: u64 = 4;
const EXCERPT_BYTES: u64 = 256;

/// A shard's size, and a hash of evenly spaced excerpts from its first byte to its last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Signature {
    pub(super) size: u64,
    pub(super) excerpts: u64,
}

impl Signature {
    fn of(path: &Path) -> Result<Self, Error> {
        let file = StoredFile::open(path)?;
        let size = file.size();
        let mut bytes = vec![0; size.min(EXCERPTS * EXCERPT_BYTES) as usize];
        let last_start = size.saturating_sub(EXCERPT_BYTES);
        let excerpt_bytes = if size > bytes.len() as u64 { EXCERPT_BYTES } else { size.max(1) };
        for (number, excerpt) in (0..).zip(bytes.chunks_mut(excerpt_bytes as usize)) {
            file.read_at(last_start * number / (EXCERPTS - 1), excerpt).at(path, "read")?;
        }
        Ok(Self { size, excerpts: xxh3_64(&bytes) })
    }
}

/// A shard whose index is being looked for.
pub(crate) struct Wanted {
    pub(crate) path: PathBuf,
    pub(crate) signature: Signature,
    /// A hash of its folder's name and its own, which tells apart shards with one signature.
    pub(super) name: u64,
    pub(crate) index: Option<Index>,
}

impl Wanted {
    pub(crate) fn new(path: &Path) -> Result<Self, Error> {
        let ends = path.iter().rev().take(2).map(OsStrExt::as_bytes);
        let name = xxh3_64(&ends.collect::<Vec<_>>().join(&b'/'));
        Ok(Self { path: path.into(), signature: Signature::of(path)?, name, index: None })
    }

    /// Reads and verifies the whole shard.
    pub(super) fn build(&self, max_record_bytes: u64) -> Result<Index, Error> {
        let options = ReadOptions::default().with_max_record_bytes(max_record_bytes);
        Index::build(Reader::with_options(&self.path, options)?)
    }
}
