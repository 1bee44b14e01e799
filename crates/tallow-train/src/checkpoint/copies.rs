//! Copies of a run's checkpoints in a second place, such as object storage, made in the background.
//!
//! A copy's manifest is written last and removed first, so one that has a manifest is whole.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;

use tallow_files::{Entry, StoredFile};

use super::files::{MANIFEST, WEIGHTS, kind_of};
use super::listing::list;
use super::manifest::Manifest;
use super::verify::is_damage;
use crate::Error;

/// A checkpoint in the place for copies, whole or partly written.
pub(super) struct Copy {
    pub(super) number: u64,
    pub(super) path: PathBuf,
    pub(super) is_whole: bool,
}

/// Lists the place afresh, oldest copy first.
pub(super) fn copies_in(place: &Path) -> Result<Vec<Copy>, Error> {
    tallow_files::look_again(place);
    let copy = |(number, path): (u64, PathBuf)| {
        Ok(Copy { number, is_whole: Entry::find(&path.join(MANIFEST))?.is_some(), path })
    };
    list(place)?.into_iter().map(copy).collect()
}

enum Request {
    Copy,
    /// Asks how the last copy went. The answer comes once all earlier requests are done.
    Report(Sender<Result<(), Error>>),
}

#[derive(Debug)]
pub(super) struct Copier {
    requests: Option<Sender<Request>>,
    thread: Option<JoinHandle<()>>,
}

impl Copier {
    pub(super) fn start(folder: PathBuf, place: PathBuf, keep: usize) -> Self {
        let (requests, received) = channel();
        let work = move || {
            let mut outcome = Ok(());
            for request in received {
                match request {
                    Request::Copy => outcome = catch_up(&folder, &place, keep).inspect_err(warn),
                    Request::Report(asker) => {
                        drop(asker.send(std::mem::replace(&mut outcome, Ok(()))))
                    }
                }
            }
        };
        Self { requests: Some(requests), thread: Some(std::thread::spawn(work)) }
    }

    pub(super) fn wake(&self) {
        self.send(Request::Copy);
    }

    pub(super) fn wait(&self) -> Result<(), Error> {
        let (asker, answer) = channel();
        self.send(Request::Report(asker));
        answer.recv().expect("the copier does not panic")
    }

    fn send(&self, request: Request) {
        if let Some(requests) = &self.requests {
            let _ = requests.send(request);
        }
    }
}

impl Drop for Copier {
    /// Finishes the copies that are due.
    fn drop(&mut self) {
        self.requests = None;
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

fn warn(error: &Error) {
    log::warn!("a checkpoint was not copied: {error}; the next save tries again");
}

/// Copies those that the place lacks and would keep, the newest first, and then prunes it.
fn catch_up(folder: &Path, place: &Path, keep: usize) -> Result<(), Error> {
    let mut all = copies_in(place)?;
    all.retain(|copy| copy.is_whole);
    let mut known = Vec::from_iter(all.into_iter().map(|copy| (copy.number, copy.path)));
    let mut local = list(folder)?;
    local.retain(|(number, _)| known.iter().all(|(copied, _)| copied != number));
    known.extend(local);
    known.sort();

    let kept = to_keep(&known, keep)?;
    for checkpoint in kept.iter().filter(|path| path.parent() == Some(folder)) {
        match copy(checkpoint, place) {
            // It was pruned meanwhile, so a newer one is due, and older copies must stay until then.
            Err(error) if is_damage(&error) && !checkpoint.exists() => return Ok(()),
            outcome => outcome?,
        }
    }
    let is_kept = |copy: &Copy| kept.iter().any(|path| path.file_name() == copy.path.file_name());
    let newest = known.last().map_or(0, |(number, _)| *number);
    let surplus =
        copies_in(place)?.into_iter().filter(|copy| !is_kept(copy) && copy.number <= newest);
    surplus.into_iter().try_for_each(|copy| remove(&copy.path))
}

/// The newest few whose manifests are sound, newest first, and then the one with the lowest loss.
fn to_keep(checkpoints: &[(u64, PathBuf)], keep: usize) -> Result<Vec<&Path>, Error> {
    let mut sound = Vec::new();
    for (_, path) in checkpoints {
        match Manifest::read(path) {
            Err(error) if is_damage(&error) => {}
            read => sound.push((path.as_path(), read?.0.loss)),
        }
    }
    let rated = sound.iter().filter_map(|&(path, loss)| Some((path, loss?)));
    let best = rated.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(path, _)| path);
    let mut kept = Vec::from_iter(sound.iter().rev().take(keep).map(|&(path, _)| path));
    kept.extend(best.filter(|best| !kept.contains(best)));
    Ok(kept)
}

fn copy(checkpoint: &Path, place: &Path) -> Result<(), Error> {
    let (manifest, _) = Manifest::read(checkpoint)?;
    let names = Vec::from_iter(manifest.files.keys().map(String::as_str).chain([MANIFEST]));
    // All are opened first, so that they outlive the pruning of their folder.
    let files = names.iter().map(|name| StoredFile::open(&checkpoint.join(name)));
    let files = files.collect::<Result<Vec<_>, _>>()?;
    let copy = place.join(checkpoint.file_name().unwrap_or_default());
    Ok(names
        .iter()
        .zip(files)
        .try_for_each(|(name, file)| tallow_files::copy(&file, &copy.join(name)))?)
}

/// Removes a checkpoint's own files, and leaves any others.
fn remove(copy: &Path) -> Result<(), Error> {
    let tensors = tallow_files::walk(copy, |path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        path.parent() == Some(copy) && (name == WEIGHTS || kind_of(&name).is_some())
    })?;
    [copy.join(MANIFEST)]
        .iter()
        .chain(&tensors)
        .try_for_each(|file| tallow_files::remove_file(file))?;
    let _ = std::fs::remove_dir(copy);
    Ok(())
}
