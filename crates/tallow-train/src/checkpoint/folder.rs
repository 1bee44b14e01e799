//! Checkpoints on disk. Each is a folder, filled under a hidden name and then renamed.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tallow_files::{LockFile, PathContext, Temporary};

use crate::Error;

pub(super) const MANIFEST: &str = "checkpoint.json";
pub(super) const WEIGHTS: &str = "weights.safetensors";
const DRAFT: &str = ".tallow-checkpoint.tmp";
const LOCK: &str = ".tallow-checkpoint.lock";

pub(super) fn optimizer_file(place: usize) -> String {
    format!("optimizer-{place}.safetensors")
}

#[derive(Debug)]
pub(super) struct Folder {
    path: PathBuf,
    /// Held from the first save on, so that two jobs never prune each other's checkpoints.
    lock: Option<LockFile>,
}

impl Folder {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, lock: None }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Oldest first. They are numbered as they are saved, since a step may be saved twice.
    pub(super) fn list(&self) -> Result<Vec<(u64, PathBuf)>, Error> {
        if self.path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            return Ok(Vec::new());
        }
        let numbered = |path: PathBuf| {
            let (number, step) =
                path.file_name()?.to_str()?.strip_prefix("checkpoint-")?.split_once("-step-")?;
            let number = step.parse::<u64>().and(number.parse::<u32>()).ok()?;
            Some((number.into(), path))
        };
        let mut all: Vec<_> =
            tallow_files::list(&self.path)?.into_iter().filter_map(numbered).collect();
        all.sort();
        Ok(all)
    }

    pub(super) fn add(
        &mut self,
        step: u64,
        fill: impl FnOnce(&Path) -> Result<(), Error>,
    ) -> Result<PathBuf, Error> {
        self.lock()?;
        let number = self.list()?.last().map_or(1, |(newest, _)| newest + 1);
        let whole = self.path.join(format!("checkpoint-{number:06}-step-{step}"));
        let draft = Temporary::folder_at(self.path.join(DRAFT))?;
        fill(draft.path())?;
        draft.keep_as(&whole).at(&whole, "create")?;
        // The new name must be on the disk before an older checkpoint goes.
        let _ = File::open(&self.path).and_then(|folder| folder.sync_all());
        Ok(whole)
    }

    fn lock(&mut self) -> Result<(), Error> {
        if self.lock.is_none() {
            fs::create_dir_all(&self.path).at(&self.path, "create the folder")?;
            let lock = LockFile::acquire(&self.path.join(LOCK), Duration::ZERO)?;
            self.lock = Some(lock.ok_or_else(|| Error::Busy { path: self.path.clone() })?);
        }
        Ok(())
    }

    /// Removes only a checkpoint's own files. A link to one that is kept elsewhere is left alone.
    pub(super) fn prune(&self, keep: usize) {
        for (_, old) in self
            .list()
            .unwrap_or_default()
            .iter()
            .rev()
            .skip(keep)
            .filter(|(_, old)| !old.is_symlink())
        {
            let optimizers = (0..).map(optimizer_file).take_while(|name| old.join(name).exists());
            for name in
                Vec::from_iter([WEIGHTS.into(), MANIFEST.into()].into_iter().chain(optimizers))
                    .iter()
                    .rev()
            {
                let path = old.join(name);
                if let Some(cause) =
                    fs::remove_file(&path).err().filter(|cause| cause.kind() != ErrorKind::NotFound)
                {
                    log::warn!("{}: cannot remove: {cause}", path.display());
                }
            }
            let _ = fs::remove_dir(old);
        }
    }
}
