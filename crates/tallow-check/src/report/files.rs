//! A report on disk.

use std::path::Path;

use serde::Deserialize;
use tallow_files::write_atomically;

use super::{Report, VERSION, html, junit};
use crate::Error;

impl Report {
    /// What [`write`](Self::write) puts into a folder.
    pub const FILES: [&str; 3] = ["report.json", "junit.xml", "report.html"];

    /// Writes `report.json`, `junit.xml` and `report.html`, each whole or not at all.
    pub fn write(&self, folder: impl AsRef<Path>) -> Result<(), Error> {
        let json = serde_json::json!(self).to_string() + "\n";
        for (name, text) in
            Self::FILES.into_iter().zip([json, junit::render(self), html::render(self)])
        {
            write_atomically(folder.as_ref().join(name), text.as_bytes())?;
        }
        Ok(())
    }

    /// Reads a `report.json`.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        #[derive(Deserialize)]
        #[serde(expecting = "a report")]
        struct Versioned {
            version: u32,
        }

        let path = path.as_ref();
        let failed = |cause: serde_json::Error| Error::NotAReport {
            path: path.into(),
            cause: cause.to_string(),
        };
        let text = tallow_files::read_text(path)?;
        let found = serde_json::from_str::<Versioned>(&text).map_err(failed)?.version;
        if found > VERSION {
            return Err(tallow_files::Error::NewerVersion {
                path: path.into(),
                format: "report",
                found,
                known: VERSION,
            }
            .into());
        }
        serde_json::from_str(&text).map_err(failed)
    }
}
