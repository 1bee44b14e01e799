//! Checkpoints on disk. Each is a folder, filled under a hidden name and then renamed.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tallow_files::{LockFile, PathContext, Temporary};

use super::prune::Pruner;
use crate::Error;

const DRAFT: &str = ".tallow-checkpoint.tmp";
const LOCK: &str = ".tallow-checkpoint.lock";

/// Oldest first. They are numbered as they are saved, since a step may be saved twice.
pub(super) fn list(folder: &Path) -> Result<Vec<(u64, PathBuf)>, Error> {
    if folder.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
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

/// The one writer of a folder.
#[derive(Debug)]
pub(super) struct Folder {
    path: PathBuf,
    /// Held from the first save on, so that two jobs never prune each other's checkpoints.
    lock: Option<LockFile>,
    pruner: Pruner,
}

impl Folder {
    pub(super) fn new(path: PathBuf, keep: usize) -> Self {
        Self { path, lock: None, pruner: Pruner::new(keep) }
    }

    pub(super) fn add(
        &mut self,
        step: u64,
        fill: impl FnOnce(&Path) -> Result<(), Error>,
    ) -> Result<PathBuf, Error> {
        self.lock()?;
        let older = list(&self.path)?;
        let number = older.last().map_or(1, |(newest, _)| newest + 1);
        let whole = self.path.join(format!("checkpoint-{number:06}-step-{step}"));
        let draft = Temporary::folder_at(self.path.join(DRAFT))?;
        fill(draft.path())?;
        draft.keep_as(&whole).at(&whole, "create")?;
        // The new name must be on the disk before an older checkpoint goes.
        let _ = File::open(&self.path).and_then(|folder| folder.sync_all());
        self.pruner.prune(&whole, older.into_iter().rev().map(|(_, path)| path).collect());
        Ok(whole)
    }

    pub(super) fn lock(&mut self) -> Result<(), Error> {
        if self.lock.is_none() {
            fs::create_dir_all(&self.path).at(&self.path, "create the folder")?;
            let lock = LockFile::acquire(&self.path.join(LOCK), Duration::ZERO)?;
            self.lock = Some(lock.ok_or_else(|| Error::Busy { path: self.path.clone() })?);
        }
        Ok(())
    }
}
