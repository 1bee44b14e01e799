//! A checkpoint on its way to the disk.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::files::{self, WEIGHTS};
use super::folder::Folder;
use super::manifest::{self, Manifest};
use super::origin::Origin;
use super::record::Checkpoint;
use super::state_error::state_error;
use crate::tensor_file::Draft;
use crate::{Error, Parameters, State};

pub(super) struct Snapshot {
    step: u64,
    manifest: Manifest,
    drafts: Vec<(String, Draft)>,
}

impl Snapshot {
    /// It shares the tensors' storage. Errors name `folder`.
    pub(super) fn new<S: Serialize + DeserializeOwned>(
        parameters: &Parameters,
        states: &[&dyn State],
        checkpoint: &Checkpoint<S>,
        folder: &Path,
    ) -> Result<Self, Error> {
        let manifest = Manifest {
            checkpoint: manifest::encode(checkpoint, folder)?,
            files: BTreeMap::new(),
            loss: checkpoint.loss.filter(|loss| loss.is_finite()),
            origin: Origin::default(),
            frozen: parameters.frozen(),
        };
        let mut drafts = vec![(WEIGHTS.to_owned(), Draft::of_weights(parameters.named()))];
        let names = files::of_states(states.iter().map(|state| state.kind()))?;
        for (state, name) in states.iter().zip(names) {
            let failed = |cause| state_error(&folder.join(&name), "cannot be saved", cause);
            let tensors = state.tensors(parameters).map_err(failed)?;
            let draft = Draft::of_state(state.kind(), tensors, &state.values().map_err(failed)?);
            drafts.push((name, draft));
        }
        Ok(Self { step: checkpoint.step, manifest, drafts })
    }

    pub(super) fn take_copies(&mut self) -> Result<(), Error> {
        self.drafts.iter_mut().try_for_each(|(_, draft)| draft.take_copies())
    }

    pub(super) fn write(mut self, folder: &mut Folder) -> Result<PathBuf, Error> {
        folder.add(self.step, |path, origin| {
            self.manifest.origin = origin;
            for (name, draft) in self.drafts {
                let checksum = draft.write(&path.join(&name))?;
                self.manifest.files.insert(name, checksum);
            }
            self.manifest.write(path)
        })
    }
}
