//! Checkpoints on disk. Each is a folder, filled under a hidden name and then renamed.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tallow_files::{LockFile, PathContext, Temporary, is_url};

use super::copier::Copier;
use super::copies::{Copies, check_one_run, checksums_of};
use super::files::MANIFEST;
use super::listing::{Listed, list, summaries};
use super::manifest::Manifest;
use super::origin::Origin;
use super::prune::Pruner;
use super::stored::Stored;
use super::verify::{first_whole, is_damage};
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
    /// What the user calls the run.
    pub(super) name: Option<String>,
    /// `None` until a checkpoint is loaded or saved.
    origin: Option<Origin>,
    found_in_place: Option<Found>,
    copier: Option<Copier>,
}

/// What the place for copies held when this job began.
#[derive(Debug)]
struct Found {
    /// New checkpoints get higher numbers than this.
    last_number: u64,
    checksums: HashSet<u32>,
}

impl Folder {
    pub(super) fn new(path: PathBuf, keep: usize) -> Self {
        Self {
            path,
            lock: None,
            pruner: Pruner::new(keep),
            keep,
            place: None,
            name: None,
            origin: None,
            found_in_place: None,
            copier: None,
        }
    }

    pub(super) fn add(
        &mut self,
        step: u64,
        fill: impl FnOnce(&Path, Origin) -> Result<(), Error>,
    ) -> Result<PathBuf, Error> {
        self.lock()?;
        let older = list(&self.path)?;
        let origin = self.own_origin()?.unwrap_or_else(Origin::of_new_run);
        if self.found_in_place.is_none() {
            self.look_at_place(Some(&origin))?;
        }
        self.origin = Some(origin.clone());
        let last_local = older.last().map_or(0, |(number, _)| *number);
        let last_copied = self.found_in_place.as_ref().map_or(0, |found| found.last_number);
        let number = last_local.max(last_copied) + 1;
        let whole = self.path.join(format!("checkpoint-{number:06}-step-{step}"));
        let draft = Temporary::folder_at(self.path.join(DRAFT))?;
        fill(draft.path(), Origin { name: self.name.clone().or(origin.name), ..origin })?;
        draft.keep_as(&whole).at(&whole, "create")?;
        // The new name must be on the disk before an older checkpoint goes.
        let _ = File::open(&self.path).and_then(|folder| folder.sync_all());
        self.pruner.prune(&whole, older.into_iter().rev().map(|(_, path)| path).collect());
        if let Some(copier) = self.copier() {
            copier.wake();
        }
        Ok(whole)
    }

    /// The newest whole checkpoint in the folder or the place for copies. `None` only if neither has
    /// any checkpoint, whole or not.
    pub(super) fn newest_whole(&mut self) -> Result<Option<Stored>, Error> {
        let own = self.own_origin()?;
        let copies = self.look_at_place(own.as_ref())?;
        let local = list(&self.path)?;
        if local.is_empty()
            && copies.iter().all(|copy| copy.summary.is_none())
            && let Some(newest) = copies.last()
        {
            let cause = format!(
                "its {MANIFEST} is missing or damaged, as after a copy that was cut short, and no \
                 other checkpoint is whole; go on where the run's own folder is, or remove the copies \
                 to start afresh"
            );
            return Err(Error::Damaged { path: newest.path.clone(), cause });
        }
        let mut all = Vec::from_iter(copies.into_iter().map(|copy| (copy.number, copy.path)));
        all.extend(local);
        // The sort is stable, so a local checkpoint is tried before its copy.
        all.sort_by_key(|(number, _)| *number);
        let found = first_whole(all.into_iter().rev().map(|(_, path)| path), Stored::read)?;
        self.origin = found.as_ref().map(|found| found.origin().clone());
        Ok(found)
    }

    /// Waits for the copies that are due. The copier has warned of any that failed.
    pub(super) fn stop_copier(&mut self) {
        self.copier = None;
    }

    /// Also makes the copies that an earlier job, or an earlier try, has failed to make.
    pub(super) fn finish_copies(&mut self) -> Result<(), Error> {
        if self.copier.is_none() {
            if self.place.is_none() || list(&self.path)?.is_empty() {
                return Ok(());
            }
            match self.lock() {
                // The job that saves here also copies.
                Err(Error::Busy { .. }) => return Ok(()),
                outcome => outcome?,
            }
            self.origin = self.own_origin()?;
            if self.found_in_place.is_none() {
                self.look_at_place(self.origin.clone().as_ref())?;
            }
        }
        self.copier().map_or(Ok(()), Copier::finish)
    }

    fn copier(&mut self) -> Option<&Copier> {
        if self.copier.is_none() {
            self.copier = Some(Copier::start(Copies {
                folder: self.path.clone(),
                place: self.place.clone()?,
                keep: self.keep,
                origin: self.origin.clone()?,
                expected: self.found_in_place.as_ref()?.checksums.clone(),
            }));
        }
        self.copier.as_ref()
    }

    /// The origin of the checkpoint that this job has loaded or saved, else of the folder's newest.
    fn own_origin(&self) -> Result<Option<Origin>, Error> {
        if self.origin.is_some() {
            return Ok(self.origin.clone());
        }
        for (_, path) in list(&self.path)?.iter().rev() {
            match Manifest::read(path) {
                Err(error) if is_damage(&error) => {}
                Err(error) => return Err(error),
                Ok((manifest, _)) => return Ok(Some(manifest.origin)),
            }
        }
        Ok(None)
    }

    /// Lists the place for copies, and notes what it holds. Fails if it holds another run's copies.
    fn look_at_place(&mut self, own: Option<&Origin>) -> Result<Vec<Listed>, Error> {
        let copies = match &self.place {
            Some(place) => summaries(place)?,
            None => Vec::new(),
        };
        match own {
            Some(own) => check_one_run(&copies, own)?,
            None => self.check_named_alike(&copies)?,
        }
        let last_number = copies.last().map_or(0, |copy| copy.number);
        self.found_in_place =
            Some(Found { last_number, checksums: checksums_of(&copies).collect() });
        Ok(copies)
    }

    /// A job with no checkpoint of its own has only its name to tell its run by.
    fn check_named_alike(&self, copies: &[Listed]) -> Result<(), Error> {
        for copy in copies.iter().rev() {
            let Some(newest) = &copy.summary else { continue };
            if let (Some(own), Some(theirs)) = (&self.name, &newest.origin.name)
                && own != theirs
            {
                let problem = format!("this is a checkpoint of the run {theirs:?}, not of {own:?}");
                return Err(Error::SharedPlace { path: copy.path.clone(), problem });
            }
            return check_one_run(copies, &newest.origin);
        }
        Ok(())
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
