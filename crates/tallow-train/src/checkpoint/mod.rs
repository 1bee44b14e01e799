//! Everything that a run needs to go on, saved whole or not at all.

mod folder;
mod manifest;

use std::collections::{BTreeMap, HashMap};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tallow_loader::Cursor;

use self::folder::{Folder, WEIGHTS, optimizer_file};
use self::manifest::Manifest;
use crate::tensor_file::{self, Contents, Named};
use crate::{AdamW, Error, Group, Parameters};

/// Where a run stands, beside its weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Checkpoint<S = ()> {
    /// The last step that is done.
    pub step: u64,
    /// Where the next batch begins.
    pub cursor: Cursor,
    /// The logger's run, to go on in.
    pub run_id: Option<String>,
    /// Anything of your own that JSON can hold.
    pub state: S,
}

impl<S> Checkpoint<S> {
    /// Its fields, in order.
    pub fn new(step: u64, cursor: Cursor, run_id: Option<&str>, state: S) -> Self {
        Self { step, cursor, run_id: run_id.map(Into::into), state }
    }
}

/// One run's checkpoints in a folder that all its ranks can read.
#[derive(Debug)]
pub struct Checkpoints<'a> {
    folder: Folder,
    keep: usize,
    group: &'a Group,
}

impl<'a> Checkpoints<'a> {
    /// It keeps the newest `keep`, at least one. Nothing is touched until a save.
    pub fn new(folder: impl Into<PathBuf>, keep: usize, group: &'a Group) -> Self {
        Self { folder: Folder::new(folder.into()), keep: keep.max(1), group }
    }

    /// Saves on rank 0, and gives the checkpoint's own folder there. On others it does nothing.
    /// Flush the logger first, so that the run's metrics are never behind its weights.
    pub fn save<S: Serialize + DeserializeOwned>(
        &mut self,
        parameters: &Parameters,
        optimizers: &[&AdamW],
        checkpoint: &Checkpoint<S>,
    ) -> Result<Option<PathBuf>, Error> {
        if !self.group.is_first() {
            return Ok(None);
        }
        let (weights, about) =
            (parameters.named(), manifest::encode(checkpoint, self.folder.path())?);
        let moments = moments(&weights, optimizers.iter().copied())?;
        let saved = self.folder.add(checkpoint.step, |draft| {
            let mut files = BTreeMap::from([(
                WEIGHTS.into(),
                tensor_file::write(&draft.join(WEIGHTS), &weights, None)?,
            )]);
            for (place, (optimizer, moments)) in optimizers.iter().zip(&moments).enumerate() {
                let name = optimizer_file(place);
                files.insert(name.clone(), optimizer.write(&draft.join(name), moments)?);
            }
            Manifest { checkpoint: about, files }.write(draft)
        })?;
        self.folder.prune(self.keep);
        Ok(Some(saved))
    }

    /// Loads the newest whole checkpoint, on every rank. `None` if there has never been one.
    ///
    /// A damaged one is passed over with a warning. The optimizers get their saved settings too,
    /// the learning rate among them; give none to load the weights alone. If the checkpoint does
    /// not fit, nothing is changed.
    pub fn load<S: DeserializeOwned>(
        &self,
        parameters: &Parameters,
        optimizers: &mut [&mut AdamW],
    ) -> Result<Option<Checkpoint<S>>, Error> {
        // Waits for rank 0, which may still be saving.
        self.group.any(false)?;
        let found = self.newest_whole();
        let identity = found
            .as_ref()
            .map_or(u64::MAX, |found| found.as_ref().map_or(0, |found| found.identity));
        let agreed =
            self.group.agree("the newest checkpoint; do all of them see its folder?", identity);
        let Some(Stored { path, manifest, files, .. }) =
            found.and_then(|found| agreed.map(|()| found))?
        else {
            return Ok(None);
        };

        let checkpoint = manifest.decode(&path)?;
        let (stored, given) = (files.len() - 1, optimizers.len());
        if given != 0 && given != stored {
            let differences = vec![format!("it has {stored} optimizer(s), not {given}")];
            return Err(Error::Mismatch { path, differences });
        }
        let weights = parameters.named();
        let mut vars = moments(&weights, optimizers.iter().map(|optimizer| &**optimizer))?;
        vars.insert(0, weights);
        let settings =
            files[1..=given].iter().map(Contents::settings).collect::<Result<Vec<_>, _>>()?;
        files.iter().zip(&vars).try_for_each(|(file, vars)| file.check_fit(vars))?;
        files.iter().zip(&vars).try_for_each(|(file, vars)| file.copy_into(vars))?;
        optimizers
            .iter_mut()
            .zip(settings)
            .for_each(|(optimizer, settings)| optimizer.restore(settings));
        Ok(Some(checkpoint))
    }

    fn newest_whole(&self) -> Result<Option<Stored>, Error> {
        let mut damage = Vec::new();
        for (_, path) in self.folder.list()?.into_iter().rev() {
            match Stored::read(&path) {
                Err(error) if is_damage(&error) => damage.push(error),
                outcome => {
                    damage
                        .iter()
                        .for_each(|error| log::warn!("{error}; going back to {}", path.display()));
                    return outcome.map(Some);
                }
            }
        }
        damage.into_iter().next().map_or(Ok(None), Err)
    }
}

/// A checkpoint whose checksums hold.
struct Stored {
    path: PathBuf,
    identity: u64,
    manifest: Manifest,
    /// The weights, then each optimizer.
    files: Vec<Contents>,
}

impl Stored {
    fn read(path: &Path) -> Result<Self, Error> {
        let (manifest, crc32) = Manifest::read(path)?;
        let names = [WEIGHTS.to_owned()]
            .into_iter()
            .chain((1..manifest.files.len()).map(|place| optimizer_file(place - 1)));
        let files =
            names.map(|name| Contents::read(&path.join(&name), manifest.files.get(&name).copied()));
        let files = files.collect::<Result<_, _>>()?;
        Ok(Self { path: path.into(), identity: u64::from(crc32) + 1, manifest, files })
    }
}

/// Trouble that may pass, such as a refused permission, must not send a run back in time.
fn is_damage(error: &Error) -> bool {
    match error {
        Error::File(tallow_files::Error::Io { cause, .. }) => cause.kind() == ErrorKind::NotFound,
        error => matches!(error, Error::Damaged { .. }),
    }
}

/// Each optimizer's moments, named after their parameters.
fn moments<'a>(
    weights: &Named,
    optimizers: impl Iterator<Item = &'a AdamW>,
) -> Result<Vec<Named>, Error> {
    let names: HashMap<_, _> = weights.iter().map(|(name, var)| (var.id(), name)).collect();
    let of_one = |optimizer: &AdamW| {
        let names = optimizer.vars().map(|var| Some(names.get(&var.id())?.to_string()));
        let problem = "has a variable that is not among the parameters".into();
        let names: Vec<_> = names
            .collect::<Option<_>>()
            .ok_or(Error::BadArgument { argument: "an optimizer", problem })?;
        Ok(optimizer.moments(names))
    };
    optimizers.map(of_one).collect()
}
