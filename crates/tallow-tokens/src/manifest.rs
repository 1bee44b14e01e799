//! `vocabulary.json`, which `tallow go pack` writes beside its shards to list them and name their ids.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tallow_files::{Entry, Split};

use crate::{Error, TokenConfig};

const FORMAT: &str = "tallow-go";
const VERSION: u64 = 1;

/// What a folder of packed games holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    format: String,
    version: u64,
    /// The side of the board.
    pub board_size: u8,
    seq_len: usize,
    /// For each split, its shards' names and numbers of records.
    pub shards: BTreeMap<Split, BTreeMap<String, u64>>,
    /// Each id's name.
    tokens: Vec<String>,
}

impl Manifest {
    /// Its name in the folder.
    pub const FILE_NAME: &str = "vocabulary.json";
    /// The subfolder in which a finished pack waits while its entries are moved into place.
    pub const READY: &str = ".tallow-ready";

    /// With no shards yet.
    pub fn new(board_size: u8, seq_len: usize, tokens: Vec<String>) -> Self {
        let shards = BTreeMap::new();
        Self { format: FORMAT.into(), version: VERSION, board_size, seq_len, shards, tokens }
    }

    /// Where the newest committed `entry` of a packed folder is.
    pub fn current(folder: &Path, entry: &str) -> PathBuf {
        let waiting = folder.join(Self::READY).join(entry);
        if waiting.exists() { waiting } else { folder.join(entry) }
    }

    /// A folder's manifest. `None` if it has none, or has another tool's vocabulary.
    pub fn of_folder(folder: &Path) -> Result<Option<Self>, Error> {
        let path = Self::current(folder, Self::FILE_NAME);
        if Entry::find(&path)?.is_none() {
            return Ok(None);
        }
        let invalid = |cause: serde_json::Error| Error::invalid(&path, cause.to_string());
        let text = tallow_files::read_text(&path)?;
        let value: serde_json::Value = serde_json::from_str(&text).map_err(invalid)?;
        if value["format"] != FORMAT {
            return Ok(None);
        }
        let version = value["version"].as_u64().unwrap_or(0);
        if version > VERSION {
            return Err(Error::File(tallow_files::Error::NewerVersion {
                path,
                format: "pack",
                found: version as u32,
                known: VERSION as u32,
            }));
        }
        serde_json::from_value(value).map(Some).map_err(invalid)
    }

    /// Writes it into a folder, whole or not at all.
    pub fn write(&self, folder: &Path) -> Result<(), Error> {
        let path = folder.join(Self::FILE_NAME);
        let text = serde_json::to_string_pretty(self)
            .map_err(|cause| Error::invalid(&path, cause.to_string()))?;
        Ok(tallow_files::write_atomically(path, (text + "\n").as_bytes())?)
    }

    /// Fills in the settings that the config leaves open and the pack decides.
    pub(crate) fn complete(&self, config: &mut TokenConfig) {
        config.pad_id = config.pad_id.or(self.id_of("<pad>"));
        // Packed records have ids alone, so none need be read to look for masks.
        config.loss_masks = false;
        config.eos = config.eos.or(self.id_of("<end>"));
        config.vocab_size = config.vocab_size.or(Some(self.tokens.len() as u32));
    }

    pub(crate) fn has_same_ids(&self, other: &Self) -> bool {
        self.tokens == other.tokens
    }

    fn id_of(&self, name: &str) -> Option<u32> {
        self.tokens.iter().position(|token| token == name).map(|id| id as u32)
    }
}
