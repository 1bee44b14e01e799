//! Writing that works on a path and on a URL.

use std::io::{ErrorKind, Write};
use std::path::Path;

use crate::{AtomicFile, Error, PathContext, StoredFile, is_url, remote};

const PIECE_BYTES: u64 = 1 << 22;

/// Copies a file to a path or a URL, where it appears whole or not at all.
pub fn copy(file: &StoredFile, to: &Path) -> Result<(), Error> {
    if is_url(to) {
        return remote::upload(file, to);
    }
    let mut copy = AtomicFile::create(to)?;
    for start in (0..file.size()).step_by(PIECE_BYTES as usize) {
        let piece =
            file.read(start..file.size().min(start + PIECE_BYTES)).at(file.path(), "read")?;
        copy.write_all(&piece).at(to, "write")?;
    }
    copy.commit()
}

/// Removes a file or an object, if it is there.
pub fn remove_file(path: &Path) -> Result<(), Error> {
    if is_url(path) {
        return remote::remove(path);
    }
    match std::fs::remove_file(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome.at(path, "remove"),
    }
}

/// Removes what [copies](copy) into a folder have left when they were killed: hidden drafts, or the
/// parts of uploads. No copy into it may be under way.
pub fn remove_unfinished_copies(folder: &Path) -> Result<(), Error> {
    if is_url(folder) {
        return remote::remove_unfinished(folder);
    }
    for entry in std::fs::read_dir(folder).at(folder, "list")? {
        let entry = entry.at(folder, "list")?;
        if entry.file_name().as_encoded_bytes().starts_with(b".tallow-") {
            remove_file(&entry.path())?;
        }
    }
    Ok(())
}

/// Forgets what was seen at a URL and below it.
///
/// A process looks up each URL in object storage once, and requires every later read to match the
/// version that it saw, so that old and new data never mix. Call this where a change is expected.
pub fn look_again(path: &Path) {
    if is_url(path) {
        remote::forget(path);
    }
}
