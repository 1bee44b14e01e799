//! What may be at the place of an output.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::{Error, LockFile, PathContext, identify};

/// Enough for any format's header, and for the head of a page.
const HEAD_BYTES: u64 = 4096;

/// Fails if `path` holds a file that writing a `kind` there would destroy. `is_ours` is given its
/// first bytes, unless it is empty.
pub fn check_replaceable(
    path: &Path,
    kind: &str,
    is_ours: impl FnOnce(&[u8]) -> bool,
) -> Result<(), Error> {
    let mut head = Vec::new();
    if path.is_file() {
        let file = File::open(path).at(path, "read")?;
        file.take(HEAD_BYTES).read_to_end(&mut head).at(path, "read")?;
    }
    if head.is_empty() || is_ours(&head) {
        return Ok(());
    }
    let found = identify(&head).unwrap_or("another kind of file");
    let expected = format!("nothing, or a {kind} to replace");
    Err(Error::WrongKind { path: path.to_owned(), expected, found: found.into() })
}

/// Fails if writing `output` would replace `input` or a folder that holds it, by whatever links.
pub fn check_apart(output: &Path, input: &Path) -> Result<(), Error> {
    let (Ok(real_output), Ok(real_input)) = (fs::canonicalize(output), fs::canonicalize(input))
    else {
        return Ok(());
    };
    if real_input.starts_with(real_output) {
        return Err(Error::OverInput { path: output.into(), input: input.into() });
    }
    Ok(())
}

/// The absolute path of an output, with links followed, so that it stays the same place whatever
/// becomes the working folder.
pub(super) fn resolve(asked: &Path) -> Result<PathBuf, Error> {
    crate::check_local(asked)?;
    fs::canonicalize(asked).or_else(|_| std::path::absolute(asked)).at(asked, "create")
}

/// Takes the lock at `lock` for the output that was `asked` for.
pub(super) fn lock_for(asked: &Path, lock: &Path) -> Result<LockFile, Error> {
    LockFile::acquire(lock, Duration::ZERO)?.ok_or_else(|| Error::Busy { path: asked.into() })
}

/// Flushes a folder's names to the disk. Some network file systems cannot, and need not.
pub(super) fn sync_folder(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}
