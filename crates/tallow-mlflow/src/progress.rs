//! How far a run has been sent to one server: a small file beside its journal.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tallow_files::LockFile;

use crate::{Client, Error};

const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    version: u32,
    /// The server's id for the run.
    pub(crate) run_id: Option<String>,
    /// The server has every entry before this offset of the journal.
    pub(crate) offset: u64,
}

pub(crate) struct ProgressFile {
    path: PathBuf,
}

impl ProgressFile {
    pub(crate) fn new(run_folder: &Path, client: &Client) -> Self {
        let server = format!(
            "{} {}",
            client.uri(),
            client.transport.config.workspace.as_deref().unwrap_or("")
        );
        Self {
            path: run_folder
                .join(format!("mlflow-{:08x}.json", crc32fast::hash(server.as_bytes()))),
        }
    }

    /// Keeps every other sender of this run to this server waiting until the file is dropped.
    pub(crate) fn lock(&self, patience: Duration) -> Result<LockFile, Error> {
        let path = self.path.with_extension("lock");
        LockFile::acquire(&path, patience)?.ok_or(Error::Busy { path })
    }

    /// A file that is missing, damaged or from a later release means starting over, which is always
    /// right: the run is found again by its tag, and the server stores a repeated point once.
    pub(crate) fn read(&self) -> Progress {
        let stored = fs::read(&self.path)
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Progress>(&bytes).ok());
        stored.filter(|progress| progress.version == VERSION).unwrap_or_default()
    }

    /// For the same reason a full disk holds nothing up here.
    pub(crate) fn write(&self, run_id: &str, offset: u64) {
        let progress = Progress { version: VERSION, run_id: Some(run_id.into()), offset };
        let _ = tallow_files::write_atomically(
            &self.path,
            &serde_json::to_vec(&progress).unwrap_or_default(),
        );
    }
}
