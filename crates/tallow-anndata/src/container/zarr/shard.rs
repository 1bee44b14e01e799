//! Files that hold many chunks, and an index of them.

use std::ops::Range;

use tallow_files::StoredFile;

use crate::container::codec::Codec;
use crate::container::grid::Grid;

const MAX_CHUNKS: usize = 1 << 24;
/// An entry of the index is an offset and a length. Both are all ones for a chunk that is absent.
const ENTRY_BYTES: usize = 16;

pub(super) struct Sharding {
    /// How one shard is cut into chunks.
    grid: Grid,
    has_checksum: bool,
    is_index_first: bool,
}

pub(super) struct Shard {
    file: StoredFile,
    index: Vec<u8>,
}

impl Sharding {
    pub(super) fn new(
        grid: Grid,
        has_checksum: bool,
        is_index_first: bool,
    ) -> Result<Self, String> {
        let is_even = grid.shape.iter().zip(&grid.chunk).all(|(side, chunk)| side % chunk == 0);
        if !is_even || !(1..=MAX_CHUNKS).contains(&grid.chunks()) {
            let Grid { shape, chunk } = grid;
            return Err(format!(
                "a shard of {shape:?} must be 1 to {MAX_CHUNKS} whole chunks of {chunk:?}"
            ));
        }
        Ok(Self { grid, has_checksum, is_index_first })
    }

    /// The shape of one shard.
    pub(super) fn shape(&self) -> &[usize] {
        &self.grid.shape
    }

    /// The position of a chunk's shard, and its number there.
    pub(super) fn locate(&self, chunk: &[usize]) -> (Vec<usize>, usize) {
        let mut shard = Vec::new();
        let mut within = Vec::new();
        for (at, count) in chunk.iter().zip(self.grid.counts()) {
            shard.push(at / count);
            within.push(at % count);
        }
        (shard, self.grid.number_of(&within))
    }

    /// Reads and verifies a shard's index.
    pub(super) fn open(&self, file: StoredFile) -> Result<Shard, String> {
        let length = self.grid.chunks() * ENTRY_BYTES;
        let checksum = self.has_checksum.then_some(Codec::Crc32c);
        let stored_bytes = length as u64 + if self.has_checksum { 4 } else { 0 };
        let first = if self.is_index_first { 0 } else { file.size().saturating_sub(stored_bytes) };
        let index = read(&file, first..first + stored_bytes)
            .and_then(|stored| Codec::decode_all(checksum.into_iter(), stored, length))
            .map_err(|cause| format!("its shard's index: {cause}"))?;
        Ok(Shard { file, index })
    }
}

impl Shard {
    /// A chunk's bytes, still encoded, or `None` if the index says that it is absent.
    pub(super) fn chunk(&self, number: usize) -> Result<Option<Vec<u8>>, String> {
        let entry = u128::from_le_bytes(self.index.as_chunks::<ENTRY_BYTES>().0[number]);
        if entry == u128::MAX {
            return Ok(None);
        }
        let first = entry as u64;
        let length = (entry >> 64) as u64;
        read(&self.file, first..first.saturating_add(length)).map(Some)
    }
}

pub(super) fn read(file: &StoredFile, bytes: Range<u64>) -> Result<Vec<u8>, String> {
    if bytes.end > file.size() {
        return Err(format!("its file is cut short: it ends before byte {}", bytes.end));
    }
    let mut buffer = vec![0; (bytes.end - bytes.start) as usize];
    file.read_at(bytes.start, &mut buffer).map_err(|cause| format!("cannot read: {cause}"))?;
    Ok(buffer)
}
