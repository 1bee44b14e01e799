//! An array's chunks, from their files.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use tallow_files::{StoredFile, WatchedFolder};

use super::metadata::Metadata;
use super::shard::{self, Shard};
use crate::container::codec::Codec;
use crate::container::grid::{Grid, MAX_CHUNK_BYTES};
use crate::container::storage::{Gap, Storage, bytes_of};
use crate::container::{Array, Element};

/// An array with more plain chunks is read as if they were compressed.
const MOST_PLAIN_CHUNKS: usize = 1 << 20;
/// The most rows that may lie in missing chunks, in a list whose length decides how much memory is taken.
const ALWAYS_PLAUSIBLE_ROWS: usize = 1 << 16;
const MOST_MISSING_FILES: usize = 1 << 20;

struct Stored {
    root: Arc<WatchedFolder>,
    /// The array's folder within the root.
    name: PathBuf,
    metadata: Metadata,
    needs_every_chunk: bool,
    /// For each chunk of a plain array, its file if that is there and whole.
    plain_files: Vec<OnceLock<Option<Box<StoredFile>>>>,
}

/// The shard that was read last, kept so that its index is read once for all its chunks.
#[derive(Default)]
struct LastShard {
    /// Empty before the first read.
    position: Vec<usize>,
    /// `None` if its file is missing.
    shard: Option<Shard>,
}

pub(super) fn open(
    root: &Path,
    chunks: &Arc<WatchedFolder>,
    name: &str,
    metadata: Metadata,
    needs_every_chunk: bool,
) -> Array {
    let Metadata { grid, encoding, element, .. } = &metadata;
    let is_plain = metadata.sharding.is_none()
        && encoding.codecs.is_empty()
        && !encoding.is_transposed
        && *element != Element::Text
        && grid.is_in_bands()
        && grid.chunks() <= MOST_PLAIN_CHUNKS;
    let plain_chunks = if is_plain { grid.chunks() } else { 0 };
    Array {
        shape: metadata.shape.clone(),
        element: element.clone(),
        chunk_rows: grid.chunk[0],
        is_plain,
        maps: None,
        path: root.into(),
        name: name.into(),
        storage: Box::new(Stored {
            root: Arc::clone(chunks),
            name: name.into(),
            metadata,
            needs_every_chunk,
            plain_files: std::iter::repeat_with(OnceLock::new).take(plain_chunks).collect(),
        }),
    }
}

impl Stored {
    /// The file of a chunk, or in a sharded array of a shard. `None` if it is missing and that is
    /// allowed.
    fn file_at(&self, position: &[usize]) -> Result<Option<StoredFile>, String> {
        match self.root.open(&self.name.join(self.metadata.key_of(position))) {
            Ok(file) => Ok(Some(file)),
            // A link that leads nowhere stands for a chunk that was written, and has not been fetched.
            Err(tallow_files::Error::Io { cause, path, .. })
                if cause.kind() == ErrorKind::NotFound
                    && !self.needs_every_chunk
                    && !path.is_symlink() =>
            {
                Ok(None)
            }
            Err(error) => Err(error.to_string()),
        }
    }

    /// A chunk's bytes as they are stored, or `None` if it is missing.
    fn encoded(&self, position: &[usize], last: &mut LastShard) -> Result<Option<Vec<u8>>, String> {
        let Some(sharding) = &self.metadata.sharding else {
            let Some(file) = self.file_at(position)? else { return Ok(None) };
            return shard::read(&file, 0..file.size()).map(Some);
        };
        let (shard_position, number) = sharding.locate(position);
        if last.position != shard_position {
            last.shard = match self.file_at(&shard_position)? {
                Some(file) => Some(sharding.open(file)?),
                None => None,
            };
            last.position = shard_position;
        }
        match &last.shard {
            Some(shard) => shard.chunk(number),
            None => Ok(None),
        }
    }

    /// Some rows, from the chunks that they lie in. `elements` turns a decoded chunk into its elements.
    fn gather<T: Clone>(
        &self,
        rows: Range<usize>,
        fill: &[T],
        most_bytes: usize,
        elements: impl Fn(Vec<u8>) -> Result<Vec<T>, String>,
    ) -> Result<Vec<T>, String> {
        let Metadata { grid, encoding, .. } = &self.metadata;
        let mut last_shard = LastShard::default();
        grid.gather(rows, fill, |position| {
            let Some(encoded) = self.encoded(position, &mut last_shard)? else {
                return Ok(None);
            };
            let decoded = Codec::decode_all(encoding.codecs.iter().copied(), encoded, most_bytes)?;
            let chunk = elements(decoded)?;
            let is_whole = chunk.len() == grid.chunk_elements() * fill.len();
            Ok(Some(if encoding.is_transposed && is_whole {
                transposed(&chunk, grid.chunk[0], fill.len())
            } else {
                chunk
            }))
        })
    }

    fn chunk_bytes(&self) -> usize {
        bytes_of(&self.metadata.grid.chunk, &self.metadata.element)
    }
}

impl Storage for Stored {
    fn bytes(&self, rows: Range<usize>) -> Result<Vec<u8>, String> {
        if self.metadata.element == Element::Text {
            return Err("it holds strings".into());
        }
        self.gather(rows, &self.metadata.fill, self.chunk_bytes(), Ok)
    }

    fn strings(&self, rows: Range<usize>) -> Result<Vec<String>, String> {
        let fill = String::from_utf8_lossy(&self.metadata.fill).into_owned();
        let count = self.metadata.grid.chunk_elements();
        self.gather(rows, &[fill], MAX_CHUNK_BYTES, |bytes| {
            strings_of(&bytes, count)
                .ok_or_else(|| format!("it is not {count} strings in vlen-utf8"))
        })
    }

    fn plain_chunk(&self, number: usize) -> Option<(&StoredFile, u64)> {
        let open = || {
            let mut position = vec![0; self.metadata.grid.chunk.len()];
            position[0] = number;
            let file = self.file_at(&position).ok()??;
            (file.size() == self.chunk_bytes() as u64).then(|| Box::new(file))
        };
        Some((self.plain_files.get(number)?.get_or_init(open).as_deref()?, 0))
    }

    fn gaps(&self) -> Result<Vec<Gap>, String> {
        if self.needs_every_chunk {
            return Ok(Vec::new());
        }
        let Metadata { grid, sharding, .. } = &self.metadata;
        let files = match sharding {
            Some(sharding) => Grid::new(&grid.shape, sharding.shape())?,
            None => grid.clone(),
        };
        // One listing costs far less than a look at each file, above all in object storage.
        let folder = self.root.path().join(&self.name);
        let found = tallow_files::walk(&folder, |_| true).map_err(|error| error.to_string())?;
        let found: HashSet<_> = found.into_iter().collect();
        let mut gaps = Vec::new();
        for position in files.positions() {
            let key = self.metadata.key_of(&position);
            if found.contains(&folder.join(&key)) {
                continue;
            }
            if gaps.len() == MOST_MISSING_FILES {
                return Err(format!("more than {MOST_MISSING_FILES} of its chunks are missing"));
            }
            let rows = files.extent(&position, 0);
            let columns = if position.len() > 1 { files.extent(&position, 1) } else { 0..1 };
            gaps.push(Gap { position, key, rows, columns });
        }
        Ok(gaps)
    }

    fn check_holds(&self, rows: usize) -> Result<(), String> {
        let grid = &self.metadata.grid;
        let mut position = vec![0; grid.chunk.len()];
        let mut last_shard = LastShard::default();
        let mut unwritten_rows = 0;
        for first in (0..rows).step_by(grid.chunk[0]) {
            position[0] = first / grid.chunk[0];
            if self.encoded(&position, &mut last_shard)?.is_none() {
                unwritten_rows += grid.chunk[0].min(rows - first);
            }
            if unwritten_rows > ALWAYS_PLAUSIBLE_ROWS {
                return Err(format!("it claims {rows} rows, but chunk {position:?} is missing"));
            }
        }
        Ok(())
    }
}

/// Decodes vlen-utf8: a count (`u32`), which must be `count`, then each string's length (`u32`) and bytes.
fn strings_of(mut bytes: &[u8], count: usize) -> Option<Vec<String>> {
    if take_length(&mut bytes)? != count {
        return None;
    }
    let mut strings = Vec::new();
    for _ in 0..count {
        let length = take_length(&mut bytes)?;
        strings.push(String::from_utf8_lossy(bytes.split_off(..length)?).into_owned());
    }
    Some(strings)
}

fn take_length(bytes: &mut &[u8]) -> Option<usize> {
    Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?) as usize)
}

/// Puts a chunk that lies column by column into the order of rows. An element is `width` items.
fn transposed<T: Clone>(chunk: &[T], rows: usize, width: usize) -> Vec<T> {
    let row = |row: usize| chunk.chunks(width).skip(row).step_by(rows).flatten().cloned();
    (0..rows).flat_map(row).collect()
}
