//! How the names of token files and their side files are made.

use std::path::{Path, PathBuf};

use tallow_files::{Entry, has_extension};

use crate::Error;

/// The path with more at the end of its name.
pub(crate) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// The name without its extension.
pub(crate) fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

pub(crate) fn is_number(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

pub(crate) fn needs_conversion(path: &Path) -> bool {
    has_extension(path, &["parquet", "arrow", "feather"])
}

/// Whether a side file exists. It is an error if storage refuses to say.
///
/// A link that leads nowhere counts, so that opening it reports it.
pub(crate) fn is_there(path: &Path) -> Result<bool, Error> {
    if tallow_files::is_url(path) {
        return Ok(Entry::find(path)?.is_some());
    }
    match path.symlink_metadata() {
        Ok(_) => Ok(true),
        Err(cause) if !tallow_files::may_pass(&cause) => Ok(false),
        Err(cause) => {
            Err(tallow_files::Error::Io { path: path.into(), action: "open", cause }.into())
        }
    }
}
