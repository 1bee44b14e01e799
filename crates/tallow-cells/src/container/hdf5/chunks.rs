//! A dataset's chunks as they are stored.

use std::ops::Range;

use hdf5_pure::{Dataset, Filter};
use tallow_files::StoredFile;

use super::{guarded, read_within};
use crate::container::codec::Codec;
use crate::container::grid::Grid;

/// Deflate, shuffle, Fletcher-32, scale-offset and LZF.
const LIBRARY_FILTERS: [u16; 5] = [1, 2, 3, 6, 32000];
const MAX_FILTERS: usize = 32;

pub(super) struct Chunks {
    grid: Grid,
    element_bytes: usize,
    codecs: Vec<Codec>,
    /// In order of their numbers. One that was never written is not among them.
    written: Vec<Chunk>,
}

struct Chunk {
    number: usize,
    first_byte: u64,
    bytes: u32,
    /// A bit for each filter that was not applied to it.
    skipped: u32,
}

impl Chunks {
    /// `None` if they are best left to the library.
    pub(super) fn of(
        dataset: &Dataset,
        grid: Grid,
        element_bytes: usize,
        file: &StoredFile,
    ) -> Result<Option<Self>, String> {
        let filters = guarded(|| Ok(dataset.filter_pipeline()))?;
        if filters.is_empty() && grid.is_in_bands() {
            let chunk_bytes = grid.chunk_elements().saturating_mul(element_bytes) as u64;
            let is_whole = |chunk: &Chunk| {
                u64::from(chunk.bytes) == chunk_bytes
                    && chunk.first_byte.saturating_add(chunk_bytes) <= file.size()
            };
            let written = list(dataset, &grid).ok().filter(|written| written.iter().all(is_whole));
            return Ok(written.map(|written| Self {
                grid,
                element_bytes,
                codecs: Vec::new(),
                written,
            }));
        }
        if filters.iter().all(|filter| LIBRARY_FILTERS.contains(&filter.id)) {
            return Ok(None);
        }
        let codecs = filters.iter().take(MAX_FILTERS).map(|filter| codec_of(filter, element_bytes));
        let codecs = codecs.collect::<Result<_, _>>()?;
        let written = list(dataset, &grid)?;
        let fill = guarded(|| dataset.fill_value::<f64>()).ok().flatten().unwrap_or(0.0);
        if written.len() < grid.chunks() && fill != 0.0 {
            return Err(format!("some chunks are left to the fill value {fill}; only 0 is read"));
        }
        Ok(Some(Self { grid, element_bytes, codecs, written }))
    }

    pub(super) fn is_plain(&self) -> bool {
        self.codecs.is_empty()
    }

    pub(super) fn first_byte(&self, number: usize) -> Option<u64> {
        Some(self.find(number)?.first_byte)
    }

    pub(super) fn bytes(&self, file: &StoredFile, rows: Range<usize>) -> Result<Vec<u8>, String> {
        let decode = |chunk: &Chunk| {
            let stored = read_within(file, chunk.first_byte, chunk.bytes.into())?;
            let applied =
                self.codecs.iter().enumerate().filter(|(at, _)| chunk.skipped >> at & 1 == 0);
            let chunk_bytes = self.grid.chunk_elements() * self.element_bytes;
            Codec::decode_all(applied.map(|(_, &codec)| codec), stored, chunk_bytes)
        };
        self.grid.gather(rows, &vec![0; self.element_bytes], |position| {
            self.find(self.grid.number_of(position)).map(decode).transpose()
        })
    }

    fn find(&self, number: usize) -> Option<&Chunk> {
        let search = || self.written.binary_search_by_key(&number, |chunk| chunk.number).ok();
        let if_none_lacks = self.written.get(number).filter(|chunk| chunk.number == number);
        if_none_lacks.or_else(|| Some(&self.written[search()?]))
    }
}

fn list(dataset: &Dataset, grid: &Grid) -> Result<Vec<Chunk>, String> {
    if grid.chunks() == usize::MAX {
        return Err(format!("it claims a shape of {:?}, more than any file can hold", grid.shape));
    }
    let mut written = Vec::new();
    for chunk in guarded(|| dataset.chunks())? {
        let corner = chunk.offset.iter().map(|&at| at as usize);
        let is_inside = corner.clone().zip(&grid.shape).all(|(at, &side)| at < side);
        let position: Vec<_> = corner.zip(&grid.chunk).map(|(at, side)| at / side).collect();
        let bytes =
            chunk.storage_size.try_into().map_err(|_| "a chunk is past the limit of 4 GiB")?;
        written.extend(is_inside.then(|| Chunk {
            number: grid.number_of(&position),
            first_byte: chunk.address,
            bytes,
            skipped: chunk.filter_mask,
        }));
    }
    written.sort_unstable_by_key(|chunk| chunk.number);
    Ok(written)
}

fn codec_of(filter: &Filter, element_bytes: usize) -> Result<Codec, String> {
    Ok(match filter.id {
        1 => Codec::Zlib,
        2 => Codec::Shuffle(element_bytes),
        3 => Codec::Fletcher32,
        32001 => Codec::Blosc,
        32004 => Codec::Lz4Blocks,
        32015 => Codec::Zstd,
        32026 => Codec::Blosc2,
        id => {
            let name = filter.name.as_deref().unwrap_or("no name");
            return Err(format!(
                "its filter {id} ({name}) is not read; gzip, LZF, Zstandard, LZ4, Blosc and Blosc2 are"
            ));
        }
    })
}
