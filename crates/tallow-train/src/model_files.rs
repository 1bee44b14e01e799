//! A published model's weights: one safetensors file, or the shards in its folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use candle_core::{DType, Device, Tensor};
use serde::Deserialize;
use tallow_files::Entry;

use crate::Error;
use crate::frozen::Identity;
use crate::tensor_file::Contents;

pub(crate) const CONFIG: &str = "config.json";
pub(crate) const WEIGHTS: &str = "model.safetensors";
pub(crate) const INDEX: &str = "model.safetensors.index.json";

#[derive(Debug)]
pub(crate) struct ModelFiles {
    /// The file or folder that was named. It is absolute.
    path: PathBuf,
    files: Vec<Contents>,
    /// For each weight's name, the number of its file.
    file_numbers: BTreeMap<String, usize>,
}

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
}

impl ModelFiles {
    /// It reads only the files' headers.
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let paths = if Entry::is_folder(path) { paths_in(path)? } else { vec![path.into()] };
        let files = paths.iter().map(|path| Contents::open(path));
        Self::of(path, files.collect::<Result<_, _>>()?)
    }

    pub(crate) fn of(path: &Path, files: Vec<Contents>) -> Result<Self, Error> {
        let mut file_numbers = BTreeMap::new();
        for (number, file) in files.iter().enumerate() {
            for name in file.infos().into_keys() {
                if file_numbers.insert(name.clone(), number).is_some() {
                    let twice =
                        format!("{name} is in another file of the folder too; name one file");
                    return Err(Error::Mismatch {
                        path: file.path().into(),
                        differences: vec![twice],
                    });
                }
            }
        }
        Ok(Self { path: tallow_files::absolute(path)?, files, file_numbers })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Sorted.
    pub(crate) fn names(&self) -> impl Iterator<Item = &String> {
        self.file_numbers.keys()
    }

    pub(crate) fn shape_of(&self, name: &str) -> Option<&[usize]> {
        Some(&self.file_of(name)?.info(name)?.shape)
    }

    /// Why the stored weight cannot become a tensor of this shape and type, if it cannot.
    pub(crate) fn difference(&self, name: &str, shape: &[usize], dtype: DType) -> Option<String> {
        let Some(info) = self.file_of(name).and_then(|file| file.info(name)) else {
            return Some(format!("{name} is missing"));
        };
        // Floats of eight bits or fewer are quantised, and mean nothing without their scales.
        let is_convertible = DType::try_from(info.dtype).is_ok_and(|stored| {
            let is_quantised = stored.is_float() && stored.size_in_bytes() < 2;
            stored.is_float() == dtype.is_float() && (stored == dtype || !is_quantised)
        });
        if is_convertible && info.shape == shape {
            return None;
        }
        Some(format!("{name} is {:?} {:?}, not {dtype:?} {shape:?}", info.dtype, info.shape))
    }

    /// A weight in this type, on this device.
    pub(crate) fn load(
        &self,
        name: &str,
        dtype: DType,
        device: &Device,
    ) -> Result<(Tensor, Identity), Error> {
        let Some(file) = self.file_of(name) else {
            let differences = vec![format!("{name} is missing")];
            return Err(Error::Mismatch { path: self.path.clone(), differences });
        };
        let (stored, crc32) = file.tensor_with_crc32(name)?;
        let identity =
            Identity { crc32, dtype: dtype.as_str().into(), shape: stored.dims().into() };
        Ok((stored.to_dtype(dtype)?.to_device(device)?, identity))
    }

    fn file_of(&self, name: &str) -> Option<&Contents> {
        Some(&self.files[*self.file_numbers.get(name)?])
    }
}

/// In a model's folder, the files that `transformers` would read. In any other, all of them.
fn paths_in(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut paths = tallow_files::list(folder)?;
    let has = |name| paths.contains(&folder.join(name));
    if has(CONFIG) && has(WEIGHTS) {
        return Ok(vec![folder.join(WEIGHTS)]);
    }
    if has(INDEX) {
        let index: Index = read_json(&folder.join(INDEX))?;
        let shards = BTreeSet::from_iter(index.weight_map.into_values());
        return Ok(shards.iter().map(|shard| folder.join(shard)).collect());
    }
    paths.retain(|path| path.extension().is_some_and(|end| end == "safetensors"));
    if paths.is_empty() {
        return Err(Error::NoCheckpoint { path: folder.into(), wanted: "safetensors file" });
    }
    Ok(paths)
}

pub(crate) fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T, Error> {
    serde_json::from_str(&tallow_files::read_text(path)?)
        .map_err(|cause| Error::Damaged { path: path.into(), cause: cause.to_string() })
}
