use std::path::Path;

use crate::{Error, identify};

pub(crate) const MAX_TEXT_BYTES: u64 = 1 << 30;

/// The text in the `bytes` of the file at `path`: UTF-8, or UTF-16 with a byte order mark.
pub(crate) fn decode_text(path: &Path, bytes: &[u8]) -> Result<String, Error> {
    let wrong = |found: String| Error::WrongKind {
        path: path.to_owned(),
        expected: "data as UTF-8 text".into(),
        found,
    };
    if !bytes.is_empty()
        && let Some(kind) = identify(bytes)
    {
        return Err(wrong(kind.into()));
    }
    match encoding_rs::UTF_8.decode(bytes) {
        // Lines that end in a carriage return alone would all be one to `str::lines`.
        (text, _, false) if !text.contains('\n') => Ok(text.replace('\r', "\n")),
        (text, _, false) => Ok(text.into_owned()),
        (text, _, true) => {
            let line = text.lines().take_while(|line| !line.contains('\u{fffd}')).count() + 1;
            Err(wrong(format!("another encoding on line {line} (save the file as UTF-8)")))
        }
    }
}
