//! A checkpoint on its way from the disk.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::files::{self, WEIGHTS};
use super::manifest::Manifest;
use super::origin::Origin;
use super::record::Checkpoint;
use super::state_error::state_error;
use crate::tensor_file::Contents;
use crate::{Error, Parameters, State};

/// A checkpoint whose checksums hold. Its files stay open, and one that changes is an error.
pub(super) struct Stored {
    path: PathBuf,
    /// Identifies the whole checkpoint, and is never 0.
    pub(super) identity: u64,
    manifest: Manifest,
    files: BTreeMap<String, Contents>,
}

impl Stored {
    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        let (manifest, crc32) = Manifest::read(path)?;
        let mut files = BTreeMap::new();
        for (name, &checksum) in manifest.files.iter().rev() {
            files.insert(name.clone(), Contents::open_verified(&path.join(name), checksum)?);
        }
        Ok(Self { path: path.into(), identity: u64::from(crc32) + 1, manifest, files })
    }

    pub(super) fn origin(&self) -> &Origin {
        &self.manifest.origin
    }

    /// Loads the whole checkpoint, or nothing if some of it does not fit.
    pub(super) fn load<S: DeserializeOwned>(
        &self,
        parameters: &Parameters,
        states: &mut [&mut dyn State],
    ) -> Result<Checkpoint<S>, Error> {
        let checkpoint = self.manifest.decode(&self.path)?;
        self.manifest.frozen.check_same(&parameters.frozen(), &self.path)?;
        let files = self.files_of(states)?;
        let mut tensors = vec![(&self.files[WEIGHTS], parameters.named())];
        for (state, &file) in states.iter().zip(&files) {
            let failed = |cause| state_error(file.path(), "cannot be loaded", cause);
            tensors.push((file, state.tensors(parameters).map_err(failed)?));
        }
        tensors.iter().try_for_each(|(file, vars)| file.check_fit(vars))?;
        restore_values(states, &files)?;
        tensors.iter().try_for_each(|(file, vars)| file.copy_into(vars))?;
        Ok(checkpoint)
    }

    /// Each state's file. If any state is given, the checkpoint must hold exactly the given states.
    fn files_of(&self, states: &[&mut dyn State]) -> Result<Vec<&Contents>, Error> {
        let names = files::of_states(states.iter().map(|state| state.kind()))?;
        let missing = names.iter().filter(|name| !self.files.contains_key(*name));
        let mut differences: Vec<_> = missing.map(|name| format!("it has no {name}")).collect();
        let left = self.files.keys().filter(|name| *name != WEIGHTS && !names.contains(name));
        if !states.is_empty() {
            differences.extend(left.map(|name| format!("no state is given for its {name}")));
        }
        Error::unless_fitting(&self.path, differences)?;
        Ok(names.iter().map(|name| &self.files[name]).collect())
    }
}

/// If one state refuses its values, every state is set back to the values that it had.
fn restore_values(states: &mut [&mut dyn State], files: &[&Contents]) -> Result<(), Error> {
    let before: Vec<_> = states.iter().map(|state| state.values().ok()).collect();
    let outcome = states.iter_mut().zip(files).try_for_each(|(state, file)| {
        let values = file.values(state.kind())?;
        state.restore(values).map_err(|cause| state_error(file.path(), "cannot be loaded", cause))
    });
    if outcome.is_err() {
        for (state, values) in states.iter_mut().zip(before) {
            if let Some(values) = values {
                let _ = state.restore(values);
            }
        }
    }
    outcome
}
