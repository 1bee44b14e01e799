//! Which checkpoints a folder holds.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use tallow_files::{Entry, is_url};

use super::manifest::Manifest;
use super::origin::Origin;
use super::verify::is_damage;
use crate::Error;

/// A checkpoint's folder, whole or not.
pub(super) struct Listed {
    pub(super) number: u64,
    pub(super) path: PathBuf,
    /// `None` if its manifest is missing or damaged.
    pub(super) summary: Option<Summary>,
}

pub(super) struct Summary {
    /// The manifest's checksum, which identifies the whole checkpoint.
    pub(super) checksum: u32,
    pub(super) loss: Option<f64>,
    pub(super) origin: Origin,
}

/// Looks afresh, and gives the oldest first. A manifest that is there and cannot be read is an error.
pub(super) fn summaries(folder: &Path) -> Result<Vec<Listed>, Error> {
    tallow_files::look_again(folder);
    let mut all = Vec::new();
    for (number, path) in list(folder)? {
        let summary = match Manifest::read(&path) {
            Ok((Manifest { loss, origin, .. }, checksum)) => {
                Some(Summary { checksum, loss, origin })
            }
            Err(error) if is_damage(&error) => None,
            Err(error) => return Err(error),
        };
        all.push(Listed { number, path, summary });
    }
    Ok(all)
}

/// Oldest first. They are numbered as they are saved, since a step may be saved twice.
pub(super) fn list(folder: &Path) -> Result<Vec<(u64, PathBuf)>, Error> {
    let is_absent = match is_url(folder) {
        true => Entry::find(folder)?.is_none(),
        false => folder.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound),
    };
    if is_absent {
        return Ok(Vec::new());
    }
    let paths = tallow_files::list(folder)?.into_iter();
    let mut all: Vec<_> = paths.filter_map(|path| Some((number_of(&path)?, path))).collect();
    all.sort();
    Ok(all)
}

/// `None` unless the path is named `checkpoint-NUMBER-step-STEP`.
fn number_of(path: &Path) -> Option<u64> {
    let name = path.file_name()?.to_str()?;
    let (number, step) = name.strip_prefix("checkpoint-")?.split_once("-step-")?;
    match (number.parse::<u32>(), step.parse::<u64>()) {
        (Ok(number), Ok(_)) => Some(number.into()),
        _ => None,
    }
}
