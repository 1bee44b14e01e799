//! Who reads a dataset: we do where it lies as it is, since that is faster, and where it has a
//! plugin's filter, which the library lacks. The library reads the rest.

use std::ops::Range;
use std::sync::Arc;

use hdf5_pure::{Dataset, Datatype, Layout};
use tallow_files::StoredFile;

use super::chunks::Chunks;
use super::datatype::element_of;
use super::heap::Heap;
use super::{Hdf5, guarded};
use crate::container::array::{Storage, bytes_of};
use crate::container::grid::Grid;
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
    /// For strings that we read.
    heap: Option<Heap>,
    shape: Vec<usize>,
    element: Element,
}

enum Reader {
    /// From this byte of the file.
    Contiguous(u64),
    Chunks(Chunks),
    Library,
}

pub(super) fn open(file: &Hdf5, name: &str) -> Result<Array, String> {
    let (shape, layout, datatype, dataset) = guarded(|| {
        let dataset = file.file.dataset(name)?;
        Ok((dataset.shape()?, dataset.layout()?, dataset.datatype()?, dataset))
    })?;
    let sides = |sides: &[u64]| sides.iter().map(|&side| side as usize).collect::<Vec<_>>();
    let shape = sides(&shape);
    let element = element_of(&datatype);
    let chunk = match &layout {
        Layout::Chunked { chunk_shape, .. } => Some(sides(chunk_shape)),
        _ => None,
    };
    let reader = match (&layout, &chunk) {
        (&Layout::Contiguous { address: Some(address), size }, _)
            if size == bytes_of(&shape, &element) as u64
                && address.saturating_add(size) <= file.stored.size() =>
        {
            Reader::Contiguous(address)
        }
        (_, Some(chunk)) => {
            let grid = Grid::new(&shape, chunk)?;
            let chunks = Chunks::of(&dataset, grid, datatype.type_size() as usize, &file.stored)?;
            chunks.map_or(Reader::Library, Reader::Chunks)
        }
        _ => Reader::Library,
    };
    let is_plain = match &reader {
        Reader::Chunks(chunks) => chunks.is_plain(),
        _ => chunk.is_none(),
    };
    let stored = Stored {
        file: Arc::clone(&file.stored),
        dataset,
        reader,
        heap: Heap::of(file)
            .filter(|_| matches!(datatype, Datatype::VariableLength { is_string: true, .. })),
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
        path: file.stored.path().into(),
        name: name.into(),
    })
}

impl Stored {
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
