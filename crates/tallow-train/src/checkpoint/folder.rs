//! Checkpoints on disk. Each is a folder, filled under a hidden name and then renamed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tallow_files::{LockFile, PathContext, Temporary, is_url};

use super::copies::{Copier, copies_in};
use super::listing::list;
use super::prune::Pruner;
use crate::Error;

const DRAFT: &str = ".tallow-checkpoint.tmp";
const LOCK: &str = ".tallow-checkpoint.lock";

/// The one writer of a folder.
#[derive(Debug)]
pub(super) struct Folder {
    path: PathBuf,
    /// Held from the first save on, so that two jobs never prune each other's checkpoints.
    lock: Option<LockFile>,
    pruner: Pruner,
    keep: usize,
    /// Where copies go.
    pub(super) place: Option<PathBuf>,
    /// The highest number there when this job first looked, which new ones must pass.
    last_copied: Option<u64>,
    copier: Option<Copier>,
}

impl Folder {
    pub(super) fn new(path: PathBuf, keep: usize) -> Self {
        Self {
            path,
            lock: None,
            pruner: Pruner::new(keep),
            keep,
            place: None,
            last_copied: None,
            copier: None,
        }
    }

    pub(super) fn add(
        &mut self,
        step: u64,
        fill: impl FnOnce(&Path) -> Result<(), Error>,
    ) -> Result<PathBuf, Error> {
        self.lock()?;
        let older = list(&self.path)?;
        if self.last_copied.is_none() {
            self.whole_copies()?;
        }
        let number = 1 + older.last().map(|(newest, _)| *newest).max(self.last_copied).unwrap_or(0);
        let whole = self.path.join(format!("checkpoint-{number:06}-step-{step}"));
        let draft = Temporary::folder_at(self.path.join(DRAFT))?;
        fill(draft.path())?;
        draft.keep_as(&whole).at(&whole, "create")?;
        // The new name must be on the disk before an older checkpoint goes.
        let _ = File::open(&self.path).and_then(|folder| folder.sync_all());
        self.pruner.prune(&whole, older.into_iter().rev().map(|(_, path)| path).collect());
        if let Some(place) = &self.place {
            let start = || Copier::start(self.path.clone(), place.clone(), self.keep);
            self.copier.get_or_insert_with(start).wake();
        }
        Ok(whole)
    }

    pub(super) fn whole_copies(&mut self) -> Result<Vec<(u64, PathBuf)>, Error> {
        let copies = self.place.as_deref().map(copies_in).transpose()?.unwrap_or_default();
        self.last_copied = Some(copies.last().map_or(0, |copy| copy.number));
        Ok(copies
            .into_iter()
            .filter(|copy| copy.is_whole)
            .map(|copy| (copy.number, copy.path))
            .collect())
    }

    pub(super) fn wait_for_copies(&self) -> Result<(), Error> {
        self.copier.as_ref().map_or(Ok(()), Copier::wait)
    }

    pub(super) fn lock(&mut self) -> Result<(), Error> {
        if self.lock.is_none() {
            if is_url(&self.path) {
                return Err(Error::argument(
                    "the checkpoints' folder",
                    "must be local; give a URL to `copied_to`",
                ));
            }
            fs::create_dir_all(&self.path).at(&self.path, "create the folder")?;
            let lock = LockFile::acquire(&self.path.join(LOCK), Duration::ZERO)?;
            self.lock = Some(lock.ok_or_else(|| Error::Busy { path: self.path.clone() })?);
        }
        Ok(())
    }
}
