//! The memory maps of an array whose chunks are not encoded.

use std::ops::Range;

use tallow_files::{Bytes, StoredFile};

use super::storage::Storage;

/// The most files that one array maps, since a process may have only so many maps.
const MOST_MAPS: usize = 256;

#[derive(Default)]
pub(super) struct Maps {
    files: Vec<Bytes>,
    /// Each chunk's file, and its first byte there.
    chunks: Vec<(usize, usize)>,
}

impl Maps {
    /// Maps the files of all chunks. `None` if one is missing or cannot be mapped, or if they are too many.
    pub(super) fn new(storage: &dyn Storage, chunks: usize) -> Option<Self> {
        let mut maps = Self::default();
        let mut previous: Option<&StoredFile> = None;
        for number in 0..chunks {
            let (file, first_byte) = storage.plain_chunk(number)?;
            let is_mapped = previous.is_some_and(|previous| std::ptr::eq(previous, file));
            if !is_mapped {
                if maps.files.len() == MOST_MAPS {
                    return None;
                }
                maps.files.push(file.lend(0..file.size()).ok()?);
                previous = Some(file);
            }
            maps.chunks.push((maps.files.len() - 1, first_byte as usize));
        }
        Some(maps)
    }

    /// Some bytes of a chunk, unless its file ends before them.
    pub(super) fn get(&self, chunk: usize, bytes: Range<usize>) -> Option<&[u8]> {
        let (file, first) = self.chunks[chunk];
        self.files[file].get(first + bytes.start..first + bytes.end)
    }
}
