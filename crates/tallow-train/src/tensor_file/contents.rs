use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use candle_core::safetensors::Load;
use candle_core::{Device, Tensor};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors, View};
use serde_json::Value;
use tallow_files::{Bytes, Pattern, StoredFile};

use super::format::{Checksum, Named, VERSION, values_key};
use crate::Error;
use crate::moments::{FIRST, MASTER, SECOND};
use crate::parameters::is_statistic;

pub(crate) type Views<'a> = BTreeMap<String, TensorView<'a>>;

/// A whole file.
pub(crate) struct Contents {
    path: PathBuf,
    bytes: Bytes,
}

impl Contents {
    /// Into the host's memory.
    pub(crate) fn read(path: &Path, expected: Option<Checksum>) -> Result<Self, Error> {
        let contents =
            Self { path: path.into(), bytes: tallow_files::read_bounded(path, u64::MAX)?.into() };
        expected.map_or(Ok(()), |expected| contents.verify(expected))?;
        Ok(contents)
    }

    /// Of a local file, reads only what is looked at.
    pub(crate) fn map(path: &Path) -> Result<Self, Error> {
        let file = StoredFile::open(path)?;
        if file.is_remote() {
            return Self::read(path, None);
        }
        Ok(Self { path: path.into(), bytes: file.lend(Pattern::Dense)? })
    }

    fn verify(&self, expected: Checksum) -> Result<(), Error> {
        let bytes = self.bytes.len() as u64;
        if expected.bytes != bytes {
            return Err(self.damaged(format!("it has {bytes} bytes of {}", expected.bytes)));
        }
        if expected.crc32 == crc32fast::hash(&self.bytes) {
            Ok(())
        } else {
            Err(self.damaged("checksum mismatch"))
        }
    }

    /// Fails if the file is mapped and has changed, so that what was read of it must not be used.
    pub(crate) fn check_unchanged(&self) -> Result<(), Error> {
        Ok(self.bytes.check_unchanged()?)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn damaged(&self, cause: impl ToString) -> Error {
        let cause = match tallow_files::identify(&self.bytes) {
            Some(kind) if SafeTensors::read_metadata(&self.bytes).is_err() => {
                format!("it is {kind}")
            }
            _ => cause.to_string(),
        };
        Error::Damaged { path: self.path.clone(), cause }
    }

    pub(crate) fn views(&self) -> Result<Views<'_>, Error> {
        let tensors = SafeTensors::deserialize(&self.bytes).map_err(|cause| self.damaged(cause))?;
        Ok(tensors.tensors().into_iter().collect())
    }

    pub(crate) fn tensors(&self, device: &Device) -> Result<Vec<(String, Tensor)>, Error> {
        self.views()?.into_iter().map(|(name, view)| Ok((name, view.load(device)?))).collect()
    }

    /// The values of a state of this kind.
    pub(crate) fn values(&self, kind: &str) -> Result<Value, Error> {
        let (_, header) =
            SafeTensors::read_metadata(&self.bytes).map_err(|cause| self.damaged(cause))?;
        let about = |key| header.metadata().as_ref().and_then(|about| about.get(key));
        let version = about("tallow_version").and_then(|version| version.parse().ok());
        if let Some(found) = version.filter(|&found| found > VERSION) {
            let path = self.path.clone();
            return Err(tallow_files::Error::NewerVersion {
                path,
                format: "training state",
                found,
                known: VERSION,
            }
            .into());
        }
        let values = about(values_key(kind))
            .ok_or_else(|| self.damaged(format!("it holds no {kind} state")))?;
        serde_json::from_str(values).map_err(|cause| self.damaged(cause))
    }

    /// Fails unless the file has these variables and no others, in their shapes and types.
    pub(crate) fn check_fit(&self, vars: &Named) -> Result<(), Error> {
        let stored = self.views()?;
        let upgraded = of_version_1(&stored, vars);
        let mut differences = Vec::new();
        for (name, var) in vars {
            let wanted = View::dtype(var.as_tensor());
            let is_upgraded = upgraded.contains(name);
            match stored.get(name).map(|view| (view.dtype(), view.shape())) {
                None if is_upgraded && name.ends_with(MASTER) => {}
                None => differences.push(format!("{name} is missing")),
                Some((dtype, shape)) if shape == var.dims() && (dtype == wanted || is_upgraded) => {
                }
                Some((dtype, shape)) => {
                    differences.push(format!(
                        "{name} is {dtype:?} {shape:?}, not {wanted:?} {:?}",
                        var.dims()
                    ));
                }
            }
        }
        let known: HashSet<_> = vars.iter().map(|(name, _)| name).collect();
        let unknown =
            stored.keys().filter(|name| !known.contains(name) && !is_moment_of_statistic(name));
        differences.extend(unknown.map(|name| format!("{name} is not in the model")));
        Error::unless_fitting(&self.path, differences)
    }

    /// Sets the variables, which must [fit](Self::check_fit), to the stored values.
    pub(crate) fn copy_into(&self, vars: &Named) -> Result<(), Error> {
        let stored = self.views()?;
        for (name, var) in vars {
            match stored.get(name) {
                Some(view) => var.set(&view.load(var.device())?.to_dtype(var.dtype())?)?,
                None => var.zero_set()?,
            }
        }
        Ok(())
    }
}

/// Version 1 has the moments of a weight in half precision in that type, and no master. They are
/// widened, and the master is taken from the weight at the next step.
fn of_version_1(stored: &Views<'_>, vars: &Named) -> HashSet<String> {
    let is_half = |name: String| {
        stored.get(&name).is_some_and(|view| matches!(view.dtype(), Dtype::F16 | Dtype::BF16))
    };
    let with_master = vars.iter().filter_map(|(name, _)| name.strip_suffix(MASTER));
    let stems = with_master.filter(|stem| is_half(format!("{stem}{FIRST}")));
    stems.flat_map(|stem| [FIRST, SECOND, MASTER].map(|end| format!("{stem}{end}"))).collect()
}

/// Some stored optimizers have moments for a `BatchNorm`'s running statistics. No gradient reaches
/// those, so the moments are zero and are passed over.
fn is_moment_of_statistic(name: &str) -> bool {
    [FIRST, SECOND, MASTER].iter().any(|end| name.strip_suffix(end).is_some_and(is_statistic))
}
