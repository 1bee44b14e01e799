//! What a run's senders to one server have in common: a small file beside its journal, and a lock.
//! Where to go on is never taken from here, but from the server's own [bookmark](crate::bookmark).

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
    /// Every entry before this offset of the journal was sent.
    pub(crate) offset: u64,
    /// Identifies the mirror that sent last.
    #[serde(default)]
    pub(crate) sender: String,
}

pub(crate) struct ProgressFile {
    path: PathBuf,
}

impl ProgressFile {
    pub(crate) fn new(run_folder: &Path, client: &Client) -> Self {
        let workspace = client.transport.config.workspace.as_deref().unwrap_or("");
        let server = format!("{} {workspace}", client.uri());
        let name = format!("mlflow-{:08x}.json", crc32fast::hash(server.as_bytes()));
        Self { path: run_folder.join(name) }
    }

    /// Keeps every other sender of this run to this server waiting until the file is dropped.
    /// `None` where the run's folder cannot be written.
    pub(crate) fn lock(&self, patience: Duration) -> Result<Option<LockFile>, Error> {
        let path = self.path.with_extension("lock");
        match LockFile::acquire(&path, patience) {
            Ok(Some(lock)) => Ok(Some(lock)),
            Ok(None) => Err(Error::Busy { path }),
            Err(_) => Ok(None),
        }
    }

    /// A file that is missing, damaged or from a later release costs a search: the run is found again
    /// by its tag.
    pub(crate) fn read(&self) -> Progress {
        let stored = fs::read(&self.path)
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Progress>(&bytes).ok());
        stored.filter(|progress| progress.version == VERSION).unwrap_or_default()
    }

    /// A failure to write is ignored, since a missing file only costs a search.
    pub(crate) fn write(&self, run_id: &str, offset: u64, sender: &str) {
        let run_id = Some(run_id.into());
        let progress = Progress { version: VERSION, run_id, offset, sender: sender.into() };
        let _ = tallow_files::write_atomically(
            &self.path,
            &serde_json::to_vec(&progress).unwrap_or_default(),
        );
    }
}
