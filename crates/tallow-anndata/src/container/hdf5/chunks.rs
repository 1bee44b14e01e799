//! A dataset's chunks as they are stored.

use std::ops::Range;

use hdf5_pure::{Dataset, Filter};
use tallow_files::StoredFile;

use super::guard::{guarded, read_within};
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
    /// Lists a dataset's chunks, or gives `None` if the HDF5 library is to read them.
    pub(super) fn of(
        dataset: &Dataset,
        grid: Grid,
        element_bytes: usize,
        file: &StoredFile,
    ) -> Result<Option<Self>, String> {
        let filters = guarded(|| Ok(dataset.filter_pipeline()))?;
        if filters.is_empty() && grid.is_in_bands() {
            return Ok(Self::plain(dataset, grid, element_bytes, file));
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

    /// The chunks of a dataset without filters, if each has its full size and lies within the file.
    fn plain(
        dataset: &Dataset,
        grid: Grid,
        element_bytes: usize,
        file: &StoredFile,
    ) -> Option<Self> {
        let chunk_bytes = grid.chunk_elements().saturating_mul(element_bytes) as u64;
        let written = list(dataset, &grid).ok()?;
        for chunk in &written {
            let end = chunk.first_byte.saturating_add(chunk_bytes);
            if u64::from(chunk.bytes) != chunk_bytes || end > file.size() {
                return None;
            }
        }
        Some(Self { grid, element_bytes, codecs: Vec::new(), written })
    }

    pub(super) fn is_plain(&self) -> bool {
        self.codecs.is_empty()
    }

    pub(super) fn first_byte(&self, number: usize) -> Option<u64> {
        Some(self.find(number)?.first_byte)
    }

    /// The decoded bytes of some rows. A chunk that was never written is zeros.
    pub(super) fn bytes(&self, file: &StoredFile, rows: Range<usize>) -> Result<Vec<u8>, String> {
        self.grid.gather(rows, &vec![0; self.element_bytes], |position| {
            match self.find(self.grid.number_of(position)) {
                Some(chunk) => self.decode(file, chunk).map(Some),
                None => Ok(None),
            }
        })
    }

    fn decode(&self, file: &StoredFile, chunk: &Chunk) -> Result<Vec<u8>, String> {
        let stored = read_within(file, chunk.first_byte, chunk.bytes.into())?;
        let applied = self.codecs.iter().enumerate().filter(|(at, _)| chunk.skipped >> at & 1 == 0);
        let chunk_bytes = self.grid.chunk_elements() * self.element_bytes;
        Codec::decode_all(applied.map(|(_, &codec)| codec), stored, chunk_bytes)
    }

    fn find(&self, number: usize) -> Option<&Chunk> {
        // Where no earlier chunk is missing, a chunk's number is its index.
        if let Some(chunk) = self.written.get(number)
            && chunk.number == number
        {
            return Some(chunk);
        }
        let index = self.written.binary_search_by_key(&number, |chunk| chunk.number).ok()?;
        Some(&self.written[index])
    }
}

/// The chunks that were written and lie within the dataset's shape, by number.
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
        if !is_inside {
            continue;
        }
        written.push(Chunk {
            number: grid.number_of(&position),
            first_byte: chunk.address,
            bytes,
            skipped: chunk.filter_mask,
        });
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
