//! The memory maps of an array whose chunks are not encoded.

use std::ops::Range;

use tallow_files::{Bytes, Pattern, StoredFile};

use super::storage::Storage;

/// The most files that one array maps, since a process may have only so many maps.
const MOST_MAPS: usize = 4096;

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
                maps.files.push(file.lend_if_room(Pattern::Dense)?);
                previous = Some(file);
            }
            maps.chunks.push((maps.files.len() - 1, first_byte as usize));
        }
        Some(maps)
    }

    /// Fails if the file of any of these chunks has changed.
    pub(super) fn check_unchanged(&self, chunks: &[usize]) -> Result<(), tallow_files::Error> {
        let mut files: Vec<_> = chunks.iter().map(|&chunk| self.chunks[chunk].0).collect();
        files.sort_unstable();
        files.dedup();
        files.into_iter().try_for_each(|file| self.files[file].check_unchanged())
    }

    /// Some bytes of a chunk, unless its file ends before them.
    pub(super) fn get(&self, chunk: usize, bytes: Range<usize>) -> Option<&[u8]> {
        let (file, first) = self.chunks[chunk];
        self.files[file].get(first + bytes.start..first + bytes.end)
    }
}
