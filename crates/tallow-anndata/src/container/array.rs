//! An array of either format, read by ranges of rows. Its errors name the file and the array.

use std::fmt::Display;
use std::ops::Range;
use std::path::PathBuf;

use tallow_files::{NumberType, Reads, StoredFile};

use super::Element;
use super::maps::Maps;
use super::storage::{Gap, Storage, bytes_of};
use crate::Error;

/// About how many elements of a list are read at a time.
const WINDOW: usize = 1 << 16;

/// An open array of HDF5 or Zarr.
pub struct Array {
    /// The length of each axis.
    pub shape: Vec<usize>,
    pub(crate) element: Element,
    /// The rows in a chunk, at least 1. An array without chunks is one chunk.
    pub(super) chunk_rows: usize,
    /// Whether a row can be read without the rest of its chunk.
    pub(super) is_plain: bool,
    pub(super) storage: Box<dyn Storage>,
    pub(super) maps: Option<Maps>,
    pub(super) path: PathBuf,
    pub(super) name: String,
}

impl Array {
    /// The length of the first axis. A scalar has one row.
    pub fn rows(&self) -> usize {
        self.shape.first().copied().unwrap_or(1)
    }

    pub(crate) fn row_bytes(&self) -> usize {
        bytes_of(self.shape.get(1..).unwrap_or_default(), &self.element)
    }

    /// Reading fewer rows than this at a time costs as much as reading these.
    pub fn least_rows(&self) -> usize {
        if self.is_plain { 1 } else { self.chunk_rows.min(self.rows()).max(1) }
    }

    pub(crate) fn invalid(&self, cause: impl Display) -> Error {
        Error::invalid(&self.path, format!("{}: {cause}", self.name))
    }

    /// The type of the elements, which must be numbers or booleans.
    pub fn number_type(&self) -> Result<NumberType, Error> {
        self.element.numbers().ok_or_else(|| self.invalid("it holds no plain numbers"))
    }

    pub(crate) fn check_list(&self) -> Result<(), Error> {
        match &self.shape[..] {
            [_] => Ok(()),
            shape => Err(self.invalid(format!("expected a list, found the shape {shape:?}"))),
        }
    }

    /// Fails if the file cannot hold as many rows as the array claims. An array whose length is not
    /// known from elsewhere gets this check before memory is taken for it.
    pub(crate) fn check_length(&self) -> Result<(), Error> {
        self.storage.check_holds(self.rows()).map_err(|cause| self.invalid(cause))
    }

    /// The parts whose files are missing, in row-major order. Only Zarr has any.
    pub(crate) fn gaps(&self) -> Result<Vec<Gap>, Error> {
        self.storage.gaps().map_err(|cause| self.invalid(cause))
    }

    /// All rows, in ranges that share no chunk.
    pub(crate) fn windows(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let rows = self.rows();
        let window = WINDOW.next_multiple_of(self.least_rows());
        (0..rows).step_by(window).map(move |first| first..rows.min(first.saturating_add(window)))
    }

    /// Maps the files of a plain array into memory, if that can be done.
    pub(crate) fn map(&mut self) {
        if self.is_plain {
            self.maps = Maps::new(&*self.storage, self.rows().div_ceil(self.chunk_rows));
        }
    }

    /// Fails if any of these rows are mapped from a file that has changed.
    pub(crate) fn check_maps(
        &self,
        ranges: impl Iterator<Item = Range<usize>>,
    ) -> Result<(), Error> {
        let Some(maps) = &self.maps else { return Ok(()) };
        let pieces = ranges.flat_map(|rows| self.pieces(rows));
        Ok(maps.check_unchanged(&Vec::from_iter(pieces.map(|(chunk, _)| chunk)))?)
    }

    /// The bytes of some rows, as they are once decoded.
    pub fn bytes(&self, rows: Range<usize>) -> Result<Vec<u8>, Error> {
        if rows.end > self.rows() {
            return Err(self.lacks(&rows));
        }
        let requests: Option<Vec<_>> =
            self.pieces(rows.clone()).map(|(chunk, bytes)| self.in_file(chunk, bytes)).collect();
        let Some(requests) = requests else { return self.decoded(rows) };
        let mut reads = Reads::new(&requests);
        let mut bytes = Vec::new();
        for piece in 0..requests.len() {
            bytes.extend_from_slice(reads.get(piece).map_err(|cause| self.unreadable(cause))?);
        }
        Ok(bytes)
    }

    /// Each chunk that some rows lie in, with the bytes of it that they take.
    pub(super) fn pieces(&self, rows: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        let row_bytes = self.row_bytes();
        let mut next = rows.start;
        std::iter::from_fn(move || {
            if next >= rows.end {
                return None;
            }
            let chunk = next / self.chunk_rows;
            let skipped = next % self.chunk_rows;
            let count = (rows.end - next).min(self.chunk_rows - skipped);
            next += count;
            let start = skipped.saturating_mul(row_bytes);
            let end = (skipped + count).saturating_mul(row_bytes);
            Some((chunk, start..end))
        })
    }

    /// Where some bytes of a chunk lie in a file, if they lie there without being encoded.
    pub(super) fn in_file(
        &self,
        chunk: usize,
        bytes: Range<usize>,
    ) -> Option<(&StoredFile, Range<u64>)> {
        if !self.is_plain {
            return None;
        }
        let (file, first) = self.storage.plain_chunk(chunk)?;
        Some((file, first + bytes.start as u64..first + bytes.end as u64))
    }

    pub(super) fn unreadable(&self, cause: std::io::Error) -> Error {
        self.invalid(format!("cannot read: {cause}"))
    }

    /// The bytes of some rows, from decoding the whole chunks that they lie in.
    pub(super) fn decoded(&self, rows: Range<usize>) -> Result<Vec<u8>, Error> {
        let bytes = self.read(&rows, |rows| self.storage.bytes(rows))?;
        if bytes.len() != rows.len().saturating_mul(self.row_bytes()) {
            return Err(self.lacks(&rows));
        }
        Ok(bytes)
    }

    /// Some rows of an array of numbers or booleans, flat.
    pub(crate) fn numbers(&self, rows: Range<usize>) -> Result<Vec<f64>, Error> {
        Ok(self.number_type()?.decode(&self.bytes(rows)?))
    }

    /// Some of a list of strings, or of numbers as Python prints them.
    pub fn texts(&self, rows: Range<usize>) -> Result<Vec<Option<String>>, Error> {
        self.check_list()?;
        if self.element != Element::Text {
            let texts = self.element.texts(&self.bytes(rows)?);
            return texts.ok_or_else(|| self.invalid("it holds neither strings nor numbers"));
        }
        let strings = self.read(&rows, |rows| self.storage.strings(rows))?;
        if strings.len() != rows.len() {
            return Err(self.lacks(&rows));
        }
        Ok(strings.into_iter().map(Some).collect())
    }

    /// Calls `read` if the rows exist and have any bytes, and names the array in its error.
    fn read<T>(
        &self,
        rows: &Range<usize>,
        read: impl FnOnce(Range<usize>) -> Result<Vec<T>, String>,
    ) -> Result<Vec<T>, Error> {
        if rows.end > self.rows() {
            return Err(self.lacks(rows));
        }
        if rows.is_empty() || self.row_bytes() == 0 {
            return Ok(Vec::new());
        }
        read(rows.clone()).map_err(|cause| self.invalid(cause))
    }

    fn lacks(&self, rows: &Range<usize>) -> Error {
        self.invalid(format!("it has no rows {rows:?}"))
    }
}
