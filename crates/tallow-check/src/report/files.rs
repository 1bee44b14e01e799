//! A report on disk.

use std::path::Path;

use serde::Deserialize;
use tallow_files::{FileSet, check_replaceable, write_atomically};

use super::{Report, VERSION, html, junit};
use crate::Error;

impl Report {
    /// What [`write`](Self::write) puts into a folder.
    pub const FILES: [&str; 3] = ["report.json", "junit.xml", "report.html"];

    /// Writes `report.json`, `junit.xml` and `report.html`, all or none. They replace only an
    /// earlier report.
    pub fn write(&self, folder: impl AsRef<Path>) -> Result<(), Error> {
        let [json_name, junit_name, html_name] = Self::FILES;
        let set = FileSet::begin(folder.as_ref(), "report", &[junit_name, html_name, json_name])?;
        Self::check_folder(folder)?;
        let json = serde_json::json!(self).to_string() + "\n";
        let texts = [json, junit::render(self), html::render(self)];
        for (name, text) in Self::FILES.into_iter().zip(texts) {
            write_atomically(set.staging().join(name), text.as_bytes())?;
        }
        Ok(set.commit()?)
    }

    /// Fails if [`write`](Self::write) would replace a file that is no report's.
    pub fn check_folder(folder: impl AsRef<Path>) -> Result<(), Error> {
        let [json, junit, html] = Self::FILES.map(|name| folder.as_ref().join(name));
        let kind = "report of `tallow check`";
        check_replaceable(&json, kind, |_| Self::read(&json).is_ok())?;
        for (path, mark) in
            [(junit, "<testsuites name=\"tallow check"), (html, "<title>tallow check")]
        {
            check_replaceable(&path, kind, |head| String::from_utf8_lossy(head).contains(mark))?;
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
