//! What each format does to give an array's rows.

use std::ops::Range;

use tallow_files::StoredFile;

use super::Element;

/// How a format stores an array. Callers ask only for rows that exist. An `Err` is the cause alone,
/// to which the array adds its file and name.
pub(super) trait Storage: Send + Sync {
    /// The decoded bytes of some rows.
    fn bytes(&self, rows: Range<usize>) -> Result<Vec<u8>, String>;

    /// Some rows of an array of [`Element::Text`].
    fn strings(&self, rows: Range<usize>) -> Result<Vec<String>, String>;

    /// The file and the byte at which a chunk begins, if the chunk is whole rows and not encoded.
    fn plain_chunk(&self, number: usize) -> Option<(&StoredFile, u64)>;

    /// Fails if the file cannot hold so many rows, so that no memory is taken for a false length.
    fn check_holds(&self, rows: usize) -> Result<(), String>;

    /// The missing chunks, in row-major order. Only a format that has a file for each chunk can
    /// lose one.
    fn gaps(&self) -> Result<Vec<Gap>, String> {
        Ok(Vec::new())
    }
}

/// A part of an array that reads as the fill value, since the file of its chunk or shard is missing.
pub(crate) struct Gap {
    /// The file's position in the grid of chunks or shards.
    pub(crate) position: Vec<usize>,
    /// The file's name within the array's folder.
    pub(crate) key: String,
    pub(crate) rows: Range<usize>,
    /// `0..1` in a list.
    pub(crate) columns: Range<usize>,
}

/// The size of an array of this shape, or `usize::MAX` if that overflows.
pub(super) fn bytes_of(shape: &[usize], element: &Element) -> usize {
    shape.iter().fold(element.bytes(), |bytes, &side| bytes.saturating_mul(side))
}
