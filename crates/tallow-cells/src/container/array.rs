//! An array of either format, read by ranges of rows. Its errors name the file and the array.

use std::fmt::Display;
use std::ops::Range;
use std::path::PathBuf;

use tallow_files::{NumberType, StoredFile};

use super::fetch::Maps;
use super::{Access, Element};
use crate::Error;

/// About how many elements of a list are read at a time.
const WINDOW: usize = 1 << 16;

/// How a format stores an array. Rows that are asked for exist, and an `Err` is a cause.
pub(super) trait Storage: Send + Sync {
    fn bytes(&self, rows: Range<usize>) -> Result<Vec<u8>, String>;

    /// For [`Element::Text`].
    fn strings(&self, rows: Range<usize>) -> Result<Vec<String>, String>;

    /// The file and the byte at which a chunk begins, if it is whole rows that lie there as they are.
    fn plain_chunk(&self, number: usize) -> Option<(&StoredFile, u64)>;

    /// Fails if the file cannot hold so many rows, so that no false claim is allocated.
    fn check_holds(&self, rows: usize) -> Result<(), String>;

    /// Warns if a chunk proves to be missing, where each is a file that a copy can lose.
    fn expect_every_chunk(&mut self) {}
}

pub(crate) struct Array {
    pub(crate) shape: Vec<usize>,
    pub(crate) element: Element,
    /// At least 1. Without chunks, all rows.
    pub(super) chunk_rows: usize,
    /// Whether a row can be read without the rest of its chunk.
    pub(super) is_plain: bool,
    pub(super) storage: Box<dyn Storage>,
    pub(super) maps: Option<Maps>,
    pub(super) path: PathBuf,
    pub(super) name: String,
}

impl Array {
    pub(crate) fn rows(&self) -> usize {
        self.shape.first().copied().unwrap_or(1)
    }

    pub(crate) fn row_bytes(&self) -> usize {
        bytes_of(self.shape.get(1..).unwrap_or_default(), &self.element)
    }

    /// Reading fewer rows than this at a time costs as much as reading these.
    pub(crate) fn least_rows(&self) -> usize {
        if self.is_plain { 1 } else { self.chunk_rows.min(self.rows()).max(1) }
    }

    pub(crate) fn invalid(&self, cause: impl Display) -> Error {
        Error::invalid(&self.path, format!("{}: {cause}", self.name))
    }

    pub(crate) fn number_type(&self) -> Result<NumberType, Error> {
        self.element.numbers().ok_or_else(|| self.invalid("it holds no plain numbers"))
    }

    pub(crate) fn check_list(&self) -> Result<(), Error> {
        match &self.shape[..] {
            [_] => Ok(()),
            shape => Err(self.invalid(format!("expected a list, found the shape {shape:?}"))),
        }
    }

    /// For an array whose length nothing else vouches for.
    pub(crate) fn check_length(&self) -> Result<(), Error> {
        self.storage.check_holds(self.rows()).map_err(|cause| self.invalid(cause))
    }

    /// For an array of which no chunk is likely to be all fill.
    pub(crate) fn expect_every_chunk(&mut self) {
        self.storage.expect_every_chunk();
    }

    /// All rows, in ranges that share no chunk.
    pub(crate) fn windows(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let rows = self.rows();
        let each = WINDOW.next_multiple_of(self.least_rows());
        (0..rows).step_by(each).map(move |first| first..rows.min(first.saturating_add(each)))
    }

    pub(crate) fn bytes(&self, rows: Range<usize>) -> Result<Vec<u8>, Error> {
        if self.is_plain && rows.end <= self.rows() {
            return Ok(self.fetch(std::iter::once(rows), Access::Read).get(0)?.into());
        }
        self.decoded(rows)
    }

    /// The same from whole chunks.
    pub(super) fn decoded(&self, rows: Range<usize>) -> Result<Vec<u8>, Error> {
        let bytes = self.read(&rows, |rows| self.storage.bytes(rows))?;
        let is_whole = bytes.len() == rows.len().saturating_mul(self.row_bytes());
        if is_whole { Ok(bytes) } else { Err(self.lacks(&rows)) }
    }

    /// Some rows of an array of numbers or booleans, flat.
    pub(crate) fn numbers(&self, rows: Range<usize>) -> Result<Vec<f64>, Error> {
        Ok(self.number_type()?.decode(&self.bytes(rows)?))
    }

    /// Some of a list of strings, or of numbers as Python prints them.
    pub(crate) fn texts(&self, rows: Range<usize>) -> Result<Vec<Option<String>>, Error> {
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

    fn read<T>(
        &self,
        rows: &Range<usize>,
        read: impl FnOnce(Range<usize>) -> Result<Vec<T>, String>,
    ) -> Result<Vec<T>, Error> {
        match rows {
            _ if rows.end > self.rows() => Err(self.lacks(rows)),
            _ if rows.is_empty() || self.row_bytes() == 0 => Ok(Vec::new()),
            _ => read(rows.clone()).map_err(|cause| self.invalid(cause)),
        }
    }

    fn lacks(&self, rows: &Range<usize>) -> Error {
        self.invalid(format!("it has no rows {rows:?}"))
    }
}

pub(super) fn bytes_of(shape: &[usize], element: &Element) -> usize {
    shape.iter().fold(element.bytes(), |bytes, &side| bytes.saturating_mul(side))
}
