//! An array's chunks, from their files.

use std::io::ErrorKind;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Once, OnceLock};

use tallow_files::StoredFile;

use super::Zarr;
use super::metadata::Metadata;
use super::shard::{self, Shard};
use crate::container::array::{Storage, bytes_of};
use crate::container::codec::Codec;
use crate::container::grid::MAX_CHUNK_BYTES;
use crate::container::{Array, Element};

/// An array with more plain chunks is read as if they were compressed.
const MOST_PLAIN_CHUNKS: usize = 1 << 20;
/// A list that decides a size may be this long with no chunk to show for it.
const ALWAYS_PLAUSIBLE_ROWS: usize = 1 << 16;

struct Stored {
    folder: PathBuf,
    metadata: Metadata,
    needs_every_chunk: bool,
    /// For the warning of a missing chunk, if one is due.
    warning: Option<Once>,
    /// For each chunk of a plain array, its file if that is there and whole.
    plain_files: Vec<OnceLock<Option<Box<StoredFile>>>>,
}

/// The shard that was read last, by its position.
type LastShard = Option<(Vec<usize>, Option<Shard>)>;

pub(super) fn open(zarr: &Zarr, name: &str, metadata: Metadata) -> Array {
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
        path: zarr.root.clone(),
        name: name.into(),
        storage: Box::new(Stored {
            folder: zarr.root.join(name),
            metadata,
            needs_every_chunk: zarr.needs_every_chunk,
            warning: None,
            plain_files: std::iter::repeat_with(OnceLock::new).take(plain_chunks).collect(),
        }),
    }
}

impl Stored {
    fn file_at(&self, position: &[usize]) -> Result<Option<StoredFile>, String> {
        let Metadata { shape, key_prefix, key_separator, .. } = &self.metadata;
        let axes = if shape.is_empty() && key_prefix.is_some() { &[] } else { position };
        let parts =
            key_prefix.map(String::from).into_iter().chain(axes.iter().map(usize::to_string));
        match StoredFile::among_many(
            &self.folder.join(parts.collect::<Vec<_>>().join(key_separator)),
        ) {
            Ok(file) => Ok(Some(file)),
            Err(tallow_files::Error::Io { cause, .. })
                if cause.kind() == ErrorKind::NotFound && !self.needs_every_chunk =>
            {
                Ok(None)
            }
            Err(error) => Err(error.to_string()),
        }
    }

    fn encoded(&self, position: &[usize], last: &mut LastShard) -> Result<Option<Vec<u8>>, String> {
        let Some(sharding) = &self.metadata.sharding else {
            return self
                .file_at(position)?
                .map(|file| shard::read(&file, 0..file.size()))
                .transpose();
        };
        let (of_shard, number) = sharding.locate(position);
        let shard = match last.take().filter(|(position, _)| *position == of_shard) {
            Some((_, same)) => same,
            None => self.file_at(&of_shard)?.map(|file| sharding.open(file)).transpose()?,
        };
        last.insert((of_shard, shard)).1.as_ref().map_or(Ok(None), |shard| shard.chunk(number))
    }

    /// `elements` makes a chunk's elements of its decoded bytes.
    fn gather<T: Clone>(
        &self,
        rows: Range<usize>,
        fill: &[T],
        most_bytes: usize,
        elements: impl Fn(Vec<u8>) -> Result<Vec<T>, String>,
    ) -> Result<Vec<T>, String> {
        let Metadata { grid, encoding, .. } = &self.metadata;
        let mut last_shard = None;
        grid.gather(rows, fill, |position| {
            let Some(encoded) = self.encoded(position, &mut last_shard)? else {
                self.warn_of_missing(position);
                return Ok(None);
            };
            let chunk =
                elements(Codec::decode_all(encoding.codecs.iter().copied(), encoded, most_bytes)?)?;
            let is_whole = chunk.len() == grid.chunk_elements() * fill.len();
            Ok(Some(match encoding.is_transposed && is_whole {
                true => transposed(&chunk, grid.chunk[0], fill.len()),
                false => chunk,
            }))
        })
    }

    fn warn_of_missing(&self, position: &[usize]) {
        let Some(warning) = &self.warning else { return };
        warning.call_once(|| {
            log::warn!(
                "{}: chunk {position:?} is missing, and is read as all fill; in a sparse matrix that \
                 usually means an incomplete copy, and wrong values",
                self.folder.display()
            );
        });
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

    fn expect_every_chunk(&mut self) {
        self.warning = Some(Once::new());
    }

    fn check_holds(&self, rows: usize) -> Result<(), String> {
        let grid = &self.metadata.grid;
        let mut position = vec![0; grid.chunk.len()];
        let mut last_shard = None;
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

/// A count (`u32`), then each string's length (`u32`) and bytes.
fn strings_of(mut bytes: &[u8], count: usize) -> Option<Vec<String>> {
    fn length(bytes: &mut &[u8]) -> Option<usize> {
        Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?) as usize)
    }
    length(&mut bytes).filter(|&stated| stated == count)?;
    let string = |_| {
        let length = length(&mut bytes)?;
        Some(String::from_utf8_lossy(bytes.split_off(..length)?).into_owned())
    };
    (0..count).map(string).collect()
}

/// From columns of `rows` elements, each `width` long, to rows.
fn transposed<T: Clone>(chunk: &[T], rows: usize, width: usize) -> Vec<T> {
    let row = |row: usize| chunk.chunks(width).skip(row).step_by(rows).flatten().cloned();
    (0..rows).flat_map(row).collect()
}
