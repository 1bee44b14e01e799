//! Which checkpoints a folder holds.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use tallow_files::{Entry, is_url};

use crate::Error;

/// Oldest first. They are numbered as they are saved, since a step may be saved twice.
pub(super) fn list(folder: &Path) -> Result<Vec<(u64, PathBuf)>, Error> {
    let is_absent = match is_url(folder) {
        true => Entry::find(folder)?.is_none(),
        false => folder.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound),
    };
    if is_absent {
        return Ok(Vec::new());
    }
    let numbered = |path: PathBuf| {
        let (number, step) =
            path.file_name()?.to_str()?.strip_prefix("checkpoint-")?.split_once("-step-")?;
        let number = step.parse::<u64>().and(number.parse::<u32>()).ok()?;
        Some((number.into(), path))
    };
    let mut all: Vec<_> = tallow_files::list(folder)?.into_iter().filter_map(numbered).collect();
    all.sort();
    Ok(all)
}
