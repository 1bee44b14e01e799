//! Removes checkpoints, but for the newest few that are whole and the best.

use std::collections::HashMap;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::files::{self, MANIFEST, WEIGHTS};
use super::manifest::Manifest;
use super::verify::{is_damage, verify};
use crate::{Error, moments};

/// Each file's size and change time.
type Stamps = Vec<Option<(u64, i64, i64)>>;

#[derive(Debug)]
pub(super) struct Pruner {
    keep: usize,
    /// A checkpoint that was found whole is read again only once it has changed.
    verified: HashMap<PathBuf, Stamps>,
}

impl Pruner {
    pub(super) fn new(keep: usize) -> Self {
        Self { keep, verified: HashMap::new() }
    }

    /// `newest` has just been written. `older` has the newest first.
    pub(super) fn prune(&mut self, newest: &Path, older: Vec<PathBuf>) {
        if older.len() < self.keep {
            return;
        }
        let mut surplus = older.iter();
        let mut kept = 1;
        while kept < self.keep
            && let Some(path) = surplus.next()
        {
            match self.verify(path) {
                Ok(()) => kept += 1,
                Err(error) => log::warn!("{error}; an older checkpoint is kept in its place"),
            }
        }
        let best = self.best(newest, &older);
        // A symbolic link leads to a checkpoint that is kept elsewhere.
        for path in surplus.filter(|path| !best.contains(path) && !path.is_symlink()) {
            self.verified.remove(path);
            remove(path);
        }
    }

    /// The whole checkpoint with the lowest loss, and any that may be better but cannot be read now.
    fn best<'a>(&mut self, newest: &Path, older: &'a [PathBuf]) -> Vec<&'a PathBuf> {
        let loss_of = |path: &Path| Manifest::read(path).map(|(manifest, _)| manifest.loss);
        let to_beat = loss_of(newest).ok().flatten().unwrap_or(f64::INFINITY);
        let mut best = Vec::new();
        let mut candidates = Vec::new();
        for path in older.iter().rev() {
            match loss_of(path) {
                Ok(Some(loss)) if loss <= to_beat => candidates.push((loss, path)),
                Ok(_) => {}
                Err(error) if is_damage(&error) => {}
                Err(_) => best.push(path),
            }
        }
        candidates.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (_, path) in candidates {
            match self.verify(path) {
                Ok(()) => {
                    best.push(path);
                    break;
                }
                Err(error) if is_damage(&error) => {
                    log::warn!("{error}; the next best checkpoint is kept")
                }
                Err(_) => best.push(path),
            }
        }
        best
    }

    fn verify(&mut self, path: &Path) -> Result<(), Error> {
        let (manifest, _) = Manifest::read(path)?;
        let stamp = |name: &String| {
            let file = fs::metadata(path.join(name)).ok()?;
            Some((file.len(), file.ctime(), file.ctime_nsec()))
        };
        let stamps: Stamps = manifest.files.keys().map(stamp).collect();
        if self.verified.get(path) != Some(&stamps) {
            verify(path, &manifest)?;
            self.verified.insert(path.into(), stamps);
        }
        Ok(())
    }
}

/// Removes only a checkpoint's own files. The manifest, which names them, goes last.
fn remove(checkpoint: &Path) {
    let names: Vec<_> = match Manifest::read(checkpoint) {
        Ok((manifest, _)) => manifest.files.into_keys().collect(),
        Err(_) => {
            let optimizers = (0..).map(|number| files::of_state(moments::KIND, number));
            optimizers
                .take_while(|name| checkpoint.join(name).exists())
                .chain([WEIGHTS.into()])
                .collect()
        }
    };
    for name in names.iter().map(String::as_str).chain([MANIFEST]) {
        let path = checkpoint.join(name);
        if let Err(cause) = fs::remove_file(&path)
            && cause.kind() != ErrorKind::NotFound
        {
            log::warn!("{}: cannot remove: {cause}", path.display());
        }
    }
    let _ = fs::remove_dir(checkpoint);
}
