//! Copies of a run's checkpoints in a second place, such as object storage.
//!
//! A copy's manifest is written last and removed first, so a copy that has a manifest is whole. The
//! place has no lock, so a job changes nothing there once it sees a copy that another job has made.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use tallow_files::StoredFile;

use super::files::{MANIFEST, WEIGHTS, kind_of};
use super::listing::{Listed, summaries};
use super::manifest::Manifest;
use super::origin::Origin;
use super::verify::is_damage;
use crate::Error;

/// Keeps a place in step with a run's folder.
pub(super) struct Copies {
    pub(super) folder: PathBuf,
    pub(super) place: PathBuf,
    pub(super) keep: usize,
    pub(super) origin: Origin,
    /// The checksums of the copies that this job found at its start, and of its own checkpoints.
    pub(super) expected: HashSet<u32>,
}

impl Copies {
    /// Copies the checkpoints that the place lacks and would keep, newest first, then prunes the
    /// place.
    pub(super) fn catch_up(&mut self) -> Result<(), Error> {
        let mut local = summaries(&self.folder)?;
        self.expected.extend(checksums_of(&local));
        let mut known = self.own_copies()?;
        known.retain(|copy| copy.summary.is_some());
        local.retain(|own| known.iter().all(|copy| copy.number != own.number));
        known.extend(local);
        known.sort_by_key(|checkpoint| checkpoint.number);

        let kept = to_keep(&known, self.keep);
        for checkpoint in kept.iter().filter(|path| path.parent() == Some(&self.folder)) {
            match copy(checkpoint, &self.place) {
                // It was pruned meanwhile, so a newer one is due, and older copies must stay until then.
                Err(error) if is_damage(&error) && !checkpoint.exists() => return Ok(()),
                outcome => outcome?,
            }
        }
        let newest = known.last().map_or(0, |checkpoint| checkpoint.number);
        for copy in self.own_copies()? {
            if kept.iter().any(|path| path.file_name() == copy.path.file_name()) {
                remove_drafts(&copy.path);
            } else if copy.number <= newest {
                remove(&copy.path)?;
            }
        }
        Ok(())
    }

    /// All the copies in the place. Fails if one of them is another run's or another job's.
    fn own_copies(&self) -> Result<Vec<Listed>, Error> {
        let copies = summaries(&self.place)?;
        check_one_run(&copies, &self.origin)?;
        for copy in &copies {
            if copy.summary.as_ref().is_some_and(|found| !self.expected.contains(&found.checksum)) {
                let problem = "another job has copied this here since this job began".into();
                return Err(Error::SharedPlace { path: copy.path.clone(), problem });
            }
        }
        Ok(copies)
    }
}

pub(super) fn checksums_of(checkpoints: &[Listed]) -> impl Iterator<Item = u32> {
    checkpoints.iter().filter_map(|checkpoint| Some(checkpoint.summary.as_ref()?.checksum))
}

pub(super) fn check_one_run(copies: &[Listed], own: &Origin) -> Result<(), Error> {
    for copy in copies {
        if copy.summary.as_ref().is_some_and(|found| found.origin.id != own.id) {
            let problem = "this is a checkpoint of another run".into();
            return Err(Error::SharedPlace { path: copy.path.clone(), problem });
        }
    }
    Ok(())
}

/// The newest few whose manifests are sound, newest first, and then the one with the lowest loss.
fn to_keep(checkpoints: &[Listed], keep: usize) -> Vec<&Path> {
    let mut sound = Vec::new();
    for checkpoint in checkpoints {
        if let Some(summary) = &checkpoint.summary {
            sound.push((checkpoint.path.as_path(), summary.loss));
        }
    }
    let rated = sound.iter().filter_map(|&(path, loss)| Some((path, loss?)));
    let best = rated.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(path, _)| path);
    let mut kept = Vec::from_iter(sound.iter().rev().take(keep).map(|&(path, _)| path));
    kept.extend(best.filter(|best| !kept.contains(best)));
    kept
}

fn copy(checkpoint: &Path, place: &Path) -> Result<(), Error> {
    let (manifest, _) = Manifest::read(checkpoint)?;
    let names = Vec::from_iter(manifest.files.keys().map(String::as_str).chain([MANIFEST]));
    // All are opened first, so that they outlive the pruning of their folder.
    let files = names.iter().map(|name| StoredFile::open(&checkpoint.join(name)));
    let files = files.collect::<Result<Vec<_>, _>>()?;
    let copy = place.join(checkpoint.file_name().unwrap_or_default());
    for (name, file) in names.iter().zip(files) {
        tallow_files::copy(&file, &copy.join(name))?;
    }
    Ok(())
}

/// Removes a checkpoint's own files, and leaves any others.
fn remove(copy: &Path) -> Result<(), Error> {
    let tensors = tallow_files::walk(copy, |path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        path.parent() == Some(copy) && (name == WEIGHTS || kind_of(&name).is_some())
    })?;
    remove_drafts(copy);
    tallow_files::remove_file(&copy.join(MANIFEST))?;
    for file in &tensors {
        tallow_files::remove_file(file)?;
    }
    let _ = fs::remove_dir(copy);
    Ok(())
}

/// Removes the unfinished files of a killed job. They only take room, so a failure is just a warning.
fn remove_drafts(copy: &Path) {
    if let Err(error) = tallow_files::remove_unfinished_copies(copy) {
        log::warn!("{error}");
    }
}
