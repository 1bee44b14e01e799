use std::path::Path;

use crate::encoding::{MAX_TEXT_BYTES, decode_text};
use crate::{Error, FileStream, PathContext};

/// A whole file, unless it is longer than `limit_bytes`.
pub fn read_bounded(path: &Path, limit_bytes: u64) -> Result<Vec<u8>, Error> {
    let too_large = || Error::TooLarge { path: path.to_owned(), limit_bytes };
    let mut file = FileStream::open(path)?;
    if file.size().is_some_and(|size| size > limit_bytes) {
        return Err(too_large());
    }
    let bytes = file.head(limit_bytes.saturating_add(1)).at(path, "read")?;
    if bytes.len() as u64 > limit_bytes {
        return Err(too_large());
    }
    Ok(bytes)
}

/// A text file of up to 1 GiB: UTF-8, or UTF-16 with a byte order mark.
///
/// A Git LFS pointer or an HTML page is refused by name, since either would pass for text.
pub fn read_text(path: &Path) -> Result<String, Error> {
    decode_text(path, &read_bounded(path, MAX_TEXT_BYTES)?)
}

/// The lines of a [text file](read_text), trimmed, without those that are blank.
pub fn read_lines(path: &Path) -> Result<Vec<String>, Error> {
    let text = read_text(path)?;
    let lines = text.split(['\n', '\r']).map(str::trim);
    Ok(lines.filter(|line| !line.is_empty()).map(Into::into).collect())
}
