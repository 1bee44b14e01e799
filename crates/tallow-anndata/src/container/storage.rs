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

    /// Warns if a chunk proves to be missing, where each is a file that a copy can lose.
    fn expect_every_chunk(&mut self) {}
}

/// The size of an array of this shape, or `usize::MAX` if that overflows.
pub(super) fn bytes_of(shape: &[usize], element: &Element) -> usize {
    shape.iter().fold(element.bytes(), |bytes, &side| bytes.saturating_mul(side))
}
