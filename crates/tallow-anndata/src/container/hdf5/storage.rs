//! The rows of an HDF5 dataset.
//!
//! This crate reads a dataset itself where it has no filter, since that is faster, and where it has
//! a plugin's filter, which the HDF5 library lacks. The library reads all other datasets.

use std::ops::Range;
use std::sync::Arc;

use hdf5_pure::{Dataset, Datatype, File, Layout};
use tallow_files::StoredFile;

use super::chunks::Chunks;
use super::datatype::element_of;
use super::guard::guarded;
use super::heap::Heap;
use crate::container::grid::Grid;
use crate::container::storage::{Storage, bytes_of};
use crate::container::{Array, Element};

/// Deflate shrinks data 1,032 times at most, and a chunk that was never written takes no room.
const MOST_EXPANSION: u64 = 1100;
/// The same for Zstandard and Blosc.
const MOST_EXPANSION_OF_PLUGINS: u64 = 1 << 15;
const ALWAYS_PLAUSIBLE_BYTES: u64 = 1 << 26;

struct Stored {
    file: Arc<StoredFile>,
    dataset: Dataset,
    reader: Reader,
    /// Where the strings are, if the dataset has strings of any length and the heap can be read here.
    heap: Option<Heap>,
    shape: Vec<usize>,
    element: Element,
}

enum Reader {
    /// The values lie together, from this byte of the file on.
    Contiguous(u64),
    Chunks(Chunks),
    Library,
}

pub(super) fn open(hdf5: &File, file: &Arc<StoredFile>, name: &str) -> Result<Array, String> {
    let dataset = guarded(|| hdf5.dataset(name))?;
    let shape = sides(&guarded(|| dataset.shape())?);
    let layout = guarded(|| dataset.layout())?;
    let datatype = guarded(|| dataset.datatype())?;
    let element = element_of(&datatype);
    let chunk = match &layout {
        Layout::Chunked { chunk_shape, .. } => Some(sides(chunk_shape)),
        _ => None,
    };
    let reader = if let Some(chunk) = &chunk {
        let grid = Grid::new(&shape, chunk)?;
        let chunks = Chunks::of(&dataset, grid, datatype.type_size() as usize, file)?;
        chunks.map_or(Reader::Library, Reader::Chunks)
    } else if let Layout::Contiguous { address: Some(address), size } = layout
        && size == bytes_of(&shape, &element) as u64
        && address.saturating_add(size) <= file.size()
    {
        Reader::Contiguous(address)
    } else {
        Reader::Library
    };
    let is_plain = match &reader {
        Reader::Chunks(chunks) => chunks.is_plain(),
        _ => chunk.is_none(),
    };
    let has_strings = matches!(datatype, Datatype::VariableLength { is_string: true, .. });
    let stored = Stored {
        file: Arc::clone(file),
        dataset,
        reader,
        heap: if has_strings { Heap::of(hdf5) } else { None },
        shape: shape.clone(),
        element: element.clone(),
    };
    stored.check_plausible(chunk.as_deref().unwrap_or_default())?;
    Ok(Array {
        chunk_rows: chunk.as_ref().unwrap_or(&shape).first().map_or(1, |&rows| rows.max(1)),
        shape,
        element,
        is_plain,
        storage: Box::new(stored),
        maps: None,
        path: file.path().into(),
        name: name.into(),
    })
}

fn sides(shape: &[u64]) -> Vec<usize> {
    shape.iter().map(|&side| side as usize).collect()
}

impl Stored {
    /// Fails if the file could not hold an array of this shape, however well it were compressed.
    fn check_plausible(&self, shape: &[usize]) -> Result<(), String> {
        let expansion = match &self.reader {
            Reader::Chunks(chunks) if !chunks.is_plain() => MOST_EXPANSION_OF_PLUGINS,
            _ => MOST_EXPANSION,
        };
        let most = self.file.size().saturating_mul(expansion).max(ALWAYS_PLAUSIBLE_BYTES);
        if bytes_of(shape, &self.element) as u64 > most {
            return Err(format!("it claims a shape of {shape:?}, more than this file can hold"));
        }
        Ok(())
    }
}

impl Storage for Stored {
    fn bytes(&self, rows: Range<usize>) -> Result<Vec<u8>, String> {
        self.check_holds(rows.len())?;
        match &self.reader {
            Reader::Chunks(chunks) if !chunks.is_plain() => chunks.bytes(&self.file, rows),
            _ => guarded(|| self.dataset.read_raw_rows(rows.start as u64, rows.len() as u64)),
        }
    }

    fn strings(&self, rows: Range<usize>) -> Result<Vec<String>, String> {
        if let Some(heap) = &self.heap {
            return heap.strings(&self.file, &self.bytes(rows)?);
        }
        self.check_holds(rows.len())?;
        guarded(|| self.dataset.read_string_rows(rows.start as u64, rows.len() as u64))
    }

    fn plain_chunk(&self, number: usize) -> Option<(&StoredFile, u64)> {
        match &self.reader {
            Reader::Contiguous(first_byte) => Some((&self.file, *first_byte)),
            Reader::Chunks(chunks) => Some((&self.file, chunks.first_byte(number)?)),
            Reader::Library => None,
        }
    }

    fn check_holds(&self, rows: usize) -> Result<(), String> {
        self.check_plausible(&[&[rows], self.shape.get(1..).unwrap_or_default()].concat())
    }
}
