use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use serde::de::{DeserializeOwned, IgnoredAny};
use tallow_files::Entry;
use tallow_loader::Cursor;

use super::files::{self, MANIFEST, WEIGHTS};
use super::listing::list;
use super::manifest::Manifest;
use super::record::Checkpoint;
use super::verify::{first_whole, is_damage, verify};
use crate::frozen::Frozen;
use crate::model_files::ModelFiles;
use crate::tensor_file::Contents;
use crate::{Error, ema};

/// One checkpoint on disk, to look into or to run a model from. It needs no group, optimizer or
/// type of state.
///
/// ```no_run
/// # use candle_core::{DType, Device};
/// let best = tallow_train::Saved::best("checkpoints")?;
/// println!("step {}, loss {:?}", best.step, best.loss);
/// let model = tallow_ops::Linear::new(4, 1, best.builder(DType::F32, &Device::Cpu)?)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Saved {
    /// Its own folder.
    pub path: PathBuf,
    /// The last step that is done.
    pub step: u64,
    /// Where the next batch begins.
    pub cursor: Cursor,
    /// The logger's run.
    pub run_id: Option<String>,
    /// What it was [saved with](Checkpoint::with_loss).
    pub loss: Option<f64>,
    manifest: Manifest,
}

impl Saved {
    /// From a checkpoint's own folder. It reads no tensor.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let (manifest, _) = Manifest::read(path)?;
        let Checkpoint { step, cursor, run_id, loss, .. } = manifest.decode::<IgnoredAny>(path)?;
        Ok(Self { path: path.into(), step, cursor, run_id, loss, manifest })
    }

    /// A run's checkpoints, oldest first. It reads no tensor, and warns of each that it cannot open.
    pub fn all(folder: impl AsRef<Path>) -> Result<Vec<Self>, Error> {
        let mut all = Vec::new();
        for (_, path) in list(folder.as_ref())? {
            match Self::open(path) {
                Err(error) if is_damage(&error) => log::warn!("{error}"),
                saved => all.push(saved?),
            }
        }
        Ok(all)
    }

    /// The last of a run's checkpoints whose checksums hold.
    pub fn newest(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let paths = list(folder.as_ref())?.into_iter().rev().map(|(_, path)| path);
        Self::first_whole(paths, folder.as_ref(), "checkpoint")
    }

    /// The checkpoint with the lowest loss whose checksums hold. In a tie, the older one.
    pub fn best(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let all = Self::all(&folder)?.into_iter();
        let mut rated: Vec<_> = all.filter_map(|saved| Some((saved.loss?, saved.path))).collect();
        rated.sort_by(|a, b| a.0.total_cmp(&b.0));
        let paths = rated.into_iter().map(|(_, path)| path);
        Self::first_whole(paths, folder.as_ref(), "checkpoint that was saved with a loss")
    }

    /// Your own state. `serde_json::Value` takes any.
    pub fn state<S: DeserializeOwned>(&self) -> Result<S, Error> {
        Ok(self.manifest.decode(&self.path)?.state)
    }

    /// Each stored weight's type and shape, from the head of their file.
    pub fn shapes(&self) -> Result<BTreeMap<String, (DType, Vec<usize>)>, Error> {
        let file = Contents::open(&self.path.join(WEIGHTS))?;
        let infos = file.infos().into_iter();
        infos.map(|(name, info)| Ok((name, (info.dtype.try_into()?, info.shape.clone())))).collect()
    }

    /// For a model with these weights, which builds no graph. Their checksum is verified.
    /// [Frozen](crate::Role::Frozen) weights are read from the pretrained model's folder.
    pub fn builder(&self, dtype: DType, device: &Device) -> Result<VarBuilder<'static>, Error> {
        self.builder_from(&self.weights_file()?, dtype, device)
    }

    /// As [`builder`](Self::builder), with the weights of the [`Ema`](crate::Ema) that was saved.
    pub fn ema_builder(&self, dtype: DType, device: &Device) -> Result<VarBuilder<'static>, Error> {
        let file = self.file(&files::of_state(ema::KIND, 0), "average of the weights")?;
        self.builder_from(&file, dtype, device)
    }

    fn builder_from(
        &self,
        file: &Contents,
        dtype: DType,
        device: &Device,
    ) -> Result<VarBuilder<'static>, Error> {
        let mut tensors = self.frozen_weights()?;
        for name in file.infos().into_keys() {
            let tensor = file.tensor(&name)?;
            tensors.insert(name, tensor);
        }
        Ok(VarBuilder::from_tensors(tensors, dtype, device))
    }

    fn frozen_weights(&self) -> Result<HashMap<String, Tensor>, Error> {
        let saved = &self.manifest.frozen;
        let mut tensors = HashMap::new();
        if saved.is_empty() {
            return Ok(tensors);
        }
        let files = ModelFiles::open(saved.source.as_ref())?;
        let mut now = Frozen { source: "that place now".into(), ..Frozen::default() };
        for (name, identity) in &saved.weights {
            let dtype = identity.dtype.parse().map_err(candle_core::Error::wrap)?;
            let (tensor, found) = files.load(name, dtype, &Device::Cpu)?;
            tensors.insert(name.clone(), tensor);
            now.weights.insert(name.clone(), found);
        }
        saved.check_same(&now, &self.path)?;
        Ok(tensors)
    }

    pub(crate) fn is_at(path: &Path) -> bool {
        Entry::file_size(&path.join(MANIFEST)).is_some()
    }

    pub(crate) fn weights_file(&self) -> Result<Contents, Error> {
        self.file(WEIGHTS, "weights")
    }

    fn file(&self, name: &str, wanted: &'static str) -> Result<Contents, Error> {
        let missing = || Error::NoCheckpoint { path: self.path.clone(), wanted };
        let checksum = self.manifest.files.get(name).ok_or_else(missing)?;
        Contents::open_verified(&self.path.join(name), *checksum)
    }

    fn first_whole(
        paths: impl Iterator<Item = PathBuf>,
        folder: &Path,
        wanted: &'static str,
    ) -> Result<Self, Error> {
        let open_whole = |path: &Path| {
            let saved = Self::open(path)?;
            verify(path, &saved.manifest).map(|()| saved)
        };
        first_whole(paths, open_whole)?
            .ok_or_else(|| Error::NoCheckpoint { path: folder.into(), wanted })
    }
}
