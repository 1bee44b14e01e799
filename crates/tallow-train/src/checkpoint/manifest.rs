//! `checkpoint.json`: the version, where the run stands, and every file's checksum.

use std::collections::BTreeMap;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::files::{self, MANIFEST, WEIGHTS};
use super::origin::Origin;
use super::record::Checkpoint;
use crate::Error;
use crate::frozen::Frozen;
use crate::moments;
use crate::tensor_file::Checksum;

/// Version 2 may have other states than optimizers, and version 3 may leave out frozen weights.
const VERSION: u32 = 3;
const MAX_BYTES: u64 = 1 << 30;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub(super) checkpoint: Box<RawValue>,
    pub(super) files: BTreeMap<String, Checksum>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) loss: Option<f64>,
    #[serde(default)]
    pub(super) origin: Origin,
    #[serde(default, skip_serializing_if = "Frozen::is_empty")]
    pub(super) frozen: Frozen,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

/// The checksum is over the text of `contents`, as it stands in the file.
#[derive(Deserialize)]
struct Envelope<'a> {
    crc32: u32,
    #[serde(borrow)]
    contents: &'a RawValue,
}

/// Reads it back too: a state that cannot be loaded should fail now, not after a crash.
pub(super) fn encode<S: Serialize + DeserializeOwned>(
    checkpoint: &Checkpoint<S>,
    path: &Path,
) -> Result<Box<RawValue>, Error> {
    let failed = |problem| Error::State { path: path.into(), problem };
    let text = to_raw_value(checkpoint)
        .map_err(|cause| failed(format!("cannot be written as JSON: {cause}")))?;
    if text.get().len() as u64 > MAX_BYTES / 2 {
        return Err(failed(format!("is larger than {} bytes", MAX_BYTES / 2)));
    }
    serde_json::from_str::<Checkpoint<S>>(text.get()).map_err(|cause| {
        failed(format!(
            "would not load again ({cause}); JSON has no NaN or infinity, so use an Option"
        ))
    })?;
    Ok(text)
}

impl Manifest {
    pub(super) fn write(&self, folder: &Path) -> Result<(), Error> {
        let path = folder.join(MANIFEST);
        let contents = serde_json::to_string(self)
            .map_err(|cause| Error::State { path: path.clone(), problem: cause.to_string() })?;
        let crc32 = crc32fast::hash(contents.as_bytes());
        let version = self.lowest_version();
        let text = format!("{{\"version\":{version},\"crc32\":{crc32},\"contents\":{contents}}}\n");
        Ok(tallow_files::write_atomically(path, text.as_bytes())?)
    }

    /// The first version that can hold it, so that earlier releases read as much as they can.
    fn lowest_version(&self) -> u32 {
        let mut kinds = self.files.keys().filter_map(|name| files::kind_of(name));
        if !self.frozen.is_empty() {
            3
        } else if kinds.any(|kind| kind != moments::KIND) {
            2
        } else {
            1
        }
    }

    /// Gives the manifest and its checksum, which identifies the whole checkpoint.
    pub(super) fn read(folder: &Path) -> Result<(Self, u32), Error> {
        let path = folder.join(MANIFEST);
        let bytes = tallow_files::read_bounded(&path, MAX_BYTES)?;
        let damaged = |cause: String| Error::Damaged { path: path.clone(), cause };
        let unreadable = |cause: serde_json::Error| match tallow_files::identify(&bytes) {
            Some(kind) => damaged(format!("it is {kind}")),
            None => damaged(cause.to_string()),
        };
        let Versioned { version: found } = serde_json::from_slice(&bytes).map_err(unreadable)?;
        if found > VERSION {
            return Err(tallow_files::Error::NewerVersion {
                path,
                format: "checkpoint",
                found,
                known: VERSION,
            }
            .into());
        }
        let Envelope { crc32, contents } = serde_json::from_slice(&bytes).map_err(unreadable)?;
        if crc32 != crc32fast::hash(contents.get().as_bytes()) {
            return Err(damaged("checksum mismatch".into()));
        }
        let manifest: Self = serde_json::from_str(contents.get()).map_err(unreadable)?;
        let mut others = manifest.files.keys().filter(|name| *name != WEIGHTS);
        if !manifest.files.contains_key(WEIGHTS)
            || others.any(|name| files::kind_of(name).is_none())
        {
            return Err(damaged("it does not list a checkpoint's files".into()));
        }
        Ok((manifest, crc32))
    }

    pub(super) fn decode<S: DeserializeOwned>(
        &self,
        folder: &Path,
    ) -> Result<Checkpoint<S>, Error> {
        let failed = |cause| Error::State {
            path: folder.join(MANIFEST),
            problem: format!("is not of the type that is asked for: {cause}"),
        };
        Ok(Checkpoint {
            loss: self.loss,
            ..serde_json::from_str(self.checkpoint.get()).map_err(failed)?
        })
    }
}
