//! What a checkpoint knows of the frozen weights that it leaves out.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Error;

/// Two weights with the same identity have the same values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Identity {
    /// Of the bytes in the model's file.
    pub(crate) crc32: u32,
    /// The type that it was converted to.
    pub(crate) dtype: String,
    pub(crate) shape: Vec<usize>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Frozen {
    /// The model's folder or file.
    pub(crate) source: String,
    pub(crate) weights: BTreeMap<String, Identity>,
}

impl Frozen {
    pub(crate) fn is_empty(&self) -> bool {
        self.weights.is_empty()
    }

    /// Fails unless `now` has exactly the weights that the checkpoint at `path` was trained with.
    pub(crate) fn check_same(&self, now: &Self, path: &Path) -> Result<(), Error> {
        let mut differences = Vec::new();
        for (name, saved) in &self.weights {
            let difference = match now.weights.get(name) {
                Some(now) if now == saved => continue,
                Some(now) if now.dtype != saved.dtype => {
                    format!("as {}, not {}", saved.dtype, now.dtype)
                }
                Some(_) => format!("with other values than {} has", now.source),
                None => "and is not frozen here".to_owned(),
            };
            differences.push(format!("{name} was frozen from {} {difference}", self.source));
        }
        for name in now.weights.keys().filter(|name| !self.weights.contains_key(*name)) {
            differences.push(format!("{name} is frozen here, and was not"));
        }
        Error::unless_fitting(path, differences)
    }
}
