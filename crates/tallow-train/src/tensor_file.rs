//! Named variables as a safetensors file, written one tensor at a time.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;
use std::path::{Path, PathBuf};

use candle_core::safetensors::Load;
use candle_core::{Device, Var};
use safetensors::{SafeTensors, View};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tallow_files::{AtomicFile, PathContext};

use crate::Error;

const VERSION: u32 = 1;
/// The most differences that an error spells out.
const MOST_DIFFERENCES: usize = 50;

pub(crate) type Named = Vec<(String, Var)>;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checksum {
    bytes: u64,
    crc32: u32,
}

/// AdamW's, as its file's metadata holds them.
#[derive(Serialize, Deserialize)]
pub(crate) struct Settings {
    pub(crate) steps: u64,
    pub(crate) lr: f64,
    pub(crate) beta1: f64,
    pub(crate) beta2: f64,
    pub(crate) eps: f64,
    pub(crate) weight_decay: f64,
}

pub(crate) fn write(
    path: &Path,
    vars: &Named,
    settings: Option<&Settings>,
) -> Result<Checksum, Error> {
    // Python's `transformers` refuses a file whose metadata has no format.
    let mut about = json!({"format": "pt", "tallow_version": VERSION.to_string()});
    settings.inspect(|settings| about["adamw"] = json!(settings).to_string().into());
    let (mut header, mut end) = (json!({"__metadata__": about}), 0);
    for (name, var) in vars {
        let (tensor, start) = (var.as_tensor(), end);
        end += tensor.data_len();
        header[name] = json!({"dtype": View::dtype(tensor), "shape": var.dims(), "data_offsets": [start, end]});
    }
    let mut header = header.to_string().into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');

    let (mut file, mut crc) = (AtomicFile::create(path)?, crc32fast::Hasher::new());
    let mut put = |bytes: &[u8]| {
        crc.update(bytes);
        file.write_all(bytes).at(path, "write")
    };
    put(&(header.len() as u64).to_le_bytes())?;
    put(&header)?;
    for (_, var) in vars {
        put(&var.detach().to_device(&Device::Cpu)?.data())?;
    }
    file.commit()?;
    Ok(Checksum { bytes: (8 + header.len() + end) as u64, crc32: crc.finalize() })
}

/// A whole file in the host's memory.
pub(crate) struct Contents {
    path: PathBuf,
    bytes: Vec<u8>,
}

impl Contents {
    pub(crate) fn read(path: &Path, expected: Option<Checksum>) -> Result<Self, Error> {
        let contents =
            Self { path: path.into(), bytes: tallow_files::read_bounded(path, u64::MAX)? };
        let bytes = contents.bytes.len() as u64;
        match expected {
            Some(expected) if expected.bytes != bytes => {
                Err(contents.damaged(format!("it has {bytes} bytes of {}", expected.bytes)))
            }
            Some(expected) if expected.crc32 != crc32fast::hash(&contents.bytes) => {
                Err(contents.damaged("checksum mismatch"))
            }
            _ => Ok(contents),
        }
    }

    fn damaged(&self, cause: impl ToString) -> Error {
        let cause = tallow_files::identify(&self.bytes)
            .filter(|_| SafeTensors::read_metadata(&self.bytes).is_err())
            .map_or(cause.to_string(), |kind| format!("it is {kind}"));
        Error::Damaged { path: self.path.clone(), cause }
    }

    fn tensors(&self) -> Result<SafeTensors<'_>, Error> {
        SafeTensors::deserialize(&self.bytes).map_err(|cause| self.damaged(cause))
    }

    pub(crate) fn settings(&self) -> Result<Settings, Error> {
        let (_, header) =
            SafeTensors::read_metadata(&self.bytes).map_err(|cause| self.damaged(cause))?;
        let about = |key| header.metadata().as_ref().and_then(|about| about.get(key));
        if let Some(found) = about("tallow_version")
            .and_then(|version| version.parse().ok())
            .filter(|&found| found > VERSION)
        {
            let (path, format) = (self.path.clone(), "optimizer state");
            return Err(
                tallow_files::Error::NewerVersion { path, format, found, known: VERSION }.into()
            );
        }
        let settings = about("adamw").ok_or_else(|| self.damaged("it holds no AdamW state"))?;
        serde_json::from_str(settings).map_err(|cause| self.damaged(cause))
    }

    /// Fails unless the file has these variables and no others, in their shapes and types.
    pub(crate) fn check_fit(&self, vars: &Named) -> Result<(), Error> {
        let tensors = self.tensors()?;
        let (stored, mut differences) = (BTreeMap::from_iter(tensors.iter()), Vec::new());
        for (name, var) in vars {
            let wanted = (View::dtype(var.as_tensor()), var.dims());
            match stored.get(name.as_str()).map(|view| (view.dtype(), view.shape())) {
                None => differences.push(format!("{name} is missing")),
                Some(found) if found == wanted => {}
                Some((dtype, shape)) => differences.push(format!(
                    "{name} is {dtype:?} {shape:?}, not {:?} {:?}",
                    wanted.0, wanted.1
                )),
            }
        }
        let known: HashSet<_> = vars.iter().map(|(name, _)| name.as_str()).collect();
        differences.extend(
            stored
                .keys()
                .filter(|name| !known.contains(*name))
                .map(|name| format!("{name} is not in the model")),
        );
        if differences.len() > MOST_DIFFERENCES {
            let more = differences.drain(MOST_DIFFERENCES..).count();
            differences.push(format!("and {more} more"));
        }
        if differences.is_empty() {
            Ok(())
        } else {
            Err(Error::Mismatch { path: self.path.clone(), differences })
        }
    }

    /// For variables that [fit](Self::check_fit).
    pub(crate) fn copy_into(&self, vars: &Named) -> Result<(), Error> {
        let tensors = self.tensors()?;
        for (name, var) in vars {
            var.set(
                &tensors.tensor(name).map_err(|cause| self.damaged(cause))?.load(var.device())?,
            )?;
        }
        Ok(())
    }
}
