//! What a collection of games holds.

use std::path::{Path, PathBuf};

use tallow_files::has_extension;

use crate::Error;

/// A file on disk, or a member of an archive.
#[cfg_attr(not(feature = "archives"), expect(dead_code, reason = "only archives give the others"))]
pub(crate) enum Item {
    File(PathBuf),
    Unpacked(PathBuf, Vec<u8>),
    Broken(PathBuf, Error),
    LeftOut(PathBuf),
}

pub(crate) fn is_sgf(path: &Path) -> bool {
    has_extension(path, &["sgf", "sgfs"])
}
