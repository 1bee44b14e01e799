//! For a dataset of many files that are opened only when they are needed, such as Zarr's chunks.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use xxhash_rust::xxh3::xxh3_64;

use crate::local::{Stamp, changed};
use crate::{Error, PathContext, StoredFile, Watch};

/// Opens a folder's files, and refuses any that was written after this was made.
#[derive(Debug)]
pub struct WatchedFolder {
    absolute: PathBuf,
    watch: Watch,
    /// By the hash of its name, each file as it was first seen. That finds a replacement whose time
    /// is old, such as a copy that kept its source's.
    seen: Mutex<HashMap<u64, Stamp>>,
}

impl WatchedFolder {
    /// Looks at nothing yet.
    pub fn new(folder: &Path) -> Result<Self, Error> {
        let absolute = crate::absolute(folder)?;
        Ok(Self { absolute, watch: Watch::begin(), seen: Mutex::default() })
    }

    /// The folder. It is absolute, or a URL.
    pub fn path(&self) -> &Path {
        &self.absolute
    }

    /// As [`StoredFile::among_many`], for the file at `name` below the folder.
    pub fn open(&self, name: &Path) -> Result<StoredFile, Error> {
        let path = self.absolute.join(name);
        let key = xxh3_64(name.as_os_str().as_encoded_bytes());
        let seen = || self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        let file = match StoredFile::among_many(&path) {
            // A caller may take a file that was never there for empty, but not one that has gone.
            Err(Error::Io { cause, .. })
                if cause.kind() == ErrorKind::NotFound && seen().contains_key(&key) =>
            {
                return Err(changed()).at(&path, "read");
            }
            opened => opened?,
        };
        // An object needs no check here, since its reads fail unless they match the listed version.
        let Some(stamp) = file.stamp() else { return Ok(file) };
        self.watch.check_stamp(stamp).at(&path, "read")?;
        let first = *seen().entry(key).or_insert(stamp);
        stamp.check_same_as(first).at(&path, "read")?;
        Ok(file)
    }
}
