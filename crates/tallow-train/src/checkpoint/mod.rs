//! Everything that a run needs to go on, saved whole or not at all.

mod copier;
mod copies;
mod files;
mod folder;
mod listing;
mod manifest;
mod origin;
mod prune;
mod record;
mod saved;
mod snapshot;
mod state_error;
mod stored;
mod verify;
mod writer;

use std::path::PathBuf;

use candle_core::DType;
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::folder::Folder;
pub use self::record::Checkpoint;
pub use self::saved::Saved;
use self::snapshot::Snapshot;
use self::writer::Writer;
use crate::{Error, Group, Parameters, State};

/// One run's checkpoints in a folder that all its ranks can read.
#[derive(Debug)]
pub struct Checkpoints<'a> {
    path: PathBuf,
    writer: Writer,
    group: &'a Group,
}

impl<'a> Checkpoints<'a> {
    /// It keeps the newest `keep` that are whole, at least one, and the one with the lowest
    /// [loss](Checkpoint::with_loss). Nothing is touched until a save.
    pub fn new(folder: impl Into<PathBuf>, keep: usize, group: &'a Group) -> Self {
        let path = folder.into();
        Self { writer: Writer::new(Folder::new(path.clone(), keep.max(1))), path, group }
    }

    /// Also copies each checkpoint to a URL or a second folder, in the background, and keeps as many
    /// there. A load takes the newest of both places, so a job goes on from a node that has none.
    ///
    /// A copy that fails is a warning, and the next save tries again. A place that holds another
    /// run's copies is an error. A job whose folder is empty takes them for its own, unless both are
    /// [named](Self::named).
    pub fn copied_to(self, place: impl Into<PathBuf>) -> Self {
        self.writer.folder().place = Some(place.into());
        self
    }

    /// Stores the run's name in its checkpoints. A job with no checkpoint in its folder then refuses
    /// [copies](Self::copied_to) that bear another name.
    pub fn named(self, name: impl Into<String>) -> Self {
        self.writer.folder().name = Some(name.into());
        self
    }

    /// Waits until all that the folder holds is [copied](Self::copied_to), and fails if it could not be.
    /// A copy that has failed, in this job or an earlier one, is tried again.
    /// Dropping the `Checkpoints` waits too, but tries nothing again.
    pub fn wait_for_copies(&self) -> Result<(), Error> {
        self.wait()?;
        if self.group.is_first() { self.writer.folder().finish_copies() } else { Ok(()) }
    }

    /// Saves on rank 0, and gives the checkpoint's own folder there. On others it does nothing.
    /// Flush the logger first, so that the run's metrics are never behind its weights.
    pub fn save_with<S: Serialize + DeserializeOwned>(
        &mut self,
        parameters: &Parameters,
        states: &[&dyn State],
        checkpoint: &Checkpoint<S>,
    ) -> Result<Option<PathBuf>, Error> {
        let Some(snapshot) = self.snapshot(parameters, states, checkpoint)? else {
            return Ok(None);
        };
        self.writer.write(snapshot).map(Some)
    }

    /// As [`save_with`](Self::save_with), but it returns once the tensors are copied to the host's
    /// memory. An error in writing comes from the next save or load, or from [`wait`](Self::wait).
    pub fn save_in_background<S: Serialize + DeserializeOwned>(
        &mut self,
        parameters: &Parameters,
        states: &[&dyn State],
        checkpoint: &Checkpoint<S>,
    ) -> Result<(), Error> {
        let Some(snapshot) = self.snapshot(parameters, states, checkpoint)? else { return Ok(()) };
        self.writer.write_in_background(snapshot)
    }

    /// Waits for a save in the background, if there is one, and gives its folder. Dropping this
    /// waits too, but can only log an error.
    pub fn wait(&self) -> Result<Option<PathBuf>, Error> {
        self.writer.wait()
    }

    /// Loads the newest whole checkpoint, on every rank. `None` if there has never been one.
    ///
    /// A damaged one is passed over with a warning. Give the states that were saved, or none to load
    /// the weights alone. If the checkpoint does not fit, nothing is changed.
    pub fn load_with<S: DeserializeOwned>(
        &self,
        parameters: &Parameters,
        states: &mut [&mut dyn State],
    ) -> Result<Option<Checkpoint<S>>, Error> {
        let written = self.wait();
        // Ranks that see only the copies must find the newest there.
        self.writer.folder().stop_copier();
        // Waits for rank 0, which may still be saving.
        self.group.any(false)?;
        let found = written.and_then(|_| self.writer.folder().newest_whole());
        let identity = match &found {
            Ok(found) => found.as_ref().map_or(0, |found| found.identity),
            Err(_) => u64::MAX,
        };
        let agreed =
            self.group.agree("the newest checkpoint; do all of them see its folder?", identity);
        // This rank's own failure says more than the disagreement that it causes.
        let found = found?;
        agreed?;
        found.map(|found| found.load(parameters, states)).transpose()
    }

    /// `None` on all ranks but the first.
    fn snapshot<S: Serialize + DeserializeOwned>(
        &self,
        parameters: &Parameters,
        states: &[&dyn State],
        checkpoint: &Checkpoint<S>,
    ) -> Result<Option<Snapshot>, Error> {
        self.group.synchronize()?;
        self.refuse_spoiled(parameters)?;
        if self.group.shard().world_size() > 1
            && let Some(state) = states.iter().find(|state| state.is_of_one_rank())
        {
            let problem = format!(
                "cannot be saved now: each rank has its own {}; save between steps",
                state.kind()
            );
            return Err(Error::State { path: self.path.clone(), problem });
        }
        if !self.group.is_first() {
            return Ok(None);
        }
        Snapshot::new(parameters, states, checkpoint, &self.path).map(Some)
    }

    /// A GPU reports a bad id or label late, and only to the rank that had it. Other ranks see just
    /// the NaN that its gradients have brought into their weights.
    fn refuse_spoiled(&self, parameters: &Parameters) -> Result<(), Error> {
        let trained = parameters.trained();
        let on_gpu = trained.iter().map(|(_, var)| var.as_tensor());
        let on_gpu: Vec<_> = on_gpu.filter(|weight| weight.device().is_cuda()).collect();
        for alike in on_gpu.chunk_by(|one, other| one.device().same_device(other.device())) {
            tallow_ops::synchronize(alike[0].device())?;
            let norm = tallow_ops::joint_norm(alike)?.to_dtype(DType::F64)?.to_scalar::<f64>()?;
            if norm.is_nan() {
                let problem = "cannot be saved: the weights hold NaN; training has diverged, or a \
                    rank has met an id or label out of range";
                return Err(Error::State { path: self.path.clone(), problem: problem.into() });
            }
        }
        Ok(())
    }
}
