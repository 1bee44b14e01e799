//! `vocabulary.json`, which stands beside packed shards and lists them.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::sgf::Rules;
use crate::{Error, Split, Vocabulary};

pub(crate) const FILE_NAME: &str = "vocabulary.json";
const FORMAT: &str = "tallow-go";
const VERSION: u64 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    format: String,
    version: u64,
    pub(crate) board_size: u8,
    seq_len: usize,
    /// Which games were taken. The first release's rules leave no entry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rules: Option<u32>,
    /// For each split, its shards' names and numbers of records.
    pub(crate) shards: BTreeMap<Split, BTreeMap<String, u64>>,
    /// Each id's name, for readers other than Tallow.
    tokens: Vec<String>,
}

impl Manifest {
    pub(crate) fn new(vocabulary: Vocabulary, seq_len: usize, rules: Rules) -> Self {
        Self {
            format: FORMAT.into(),
            version: VERSION,
            board_size: vocabulary.board_size(),
            seq_len,
            rules: (rules != Rules::First).then_some(rules as u32),
            shards: BTreeMap::new(),
            tokens: (0..vocabulary.size()).filter_map(|id| vocabulary.name(id)).collect(),
        }
    }

    pub(crate) fn rules(&self) -> Rules {
        self.rules.map_or(Rules::First, |_| Rules::Current)
    }

    /// `None` if there is no such file, or it is another tool's vocabulary.
    pub(crate) fn read(path: &Path) -> Result<Option<Self>, Error> {
        if tallow_files::Entry::find(path)?.is_none() {
            return Ok(None);
        }
        let bad = |cause: serde_json::Error| Error::Manifest {
            path: path.into(),
            cause: cause.to_string(),
        };
        let value: serde_json::Value =
            serde_json::from_str(&tallow_files::read_text(path)?).map_err(bad)?;
        if value["format"] != FORMAT {
            return Ok(None);
        }
        if let Some(found) = value["version"].as_u64().filter(|&found| found > VERSION) {
            let (path, found, known) = (path.into(), found as u32, VERSION as u32);
            return Err(
                tallow_files::Error::NewerVersion { path, format: "pack", found, known }.into()
            );
        }
        serde_json::from_value(value).map(Some).map_err(bad)
    }

    pub(crate) fn write(&self, path: &Path) -> Result<(), Error> {
        let text = serde_json::to_string_pretty(self)
            .map_err(|cause| Error::Manifest { path: path.into(), cause: cause.to_string() })?;
        Ok(tallow_files::write_atomically(path, (text + "\n").as_bytes())?)
    }
}
