//! Replaces several entries of a folder as one change.
//!
//! They are written into the hidden folder `staging`. Renaming that to `ready` commits them. They then
//! move into place one by one, and whoever comes next finishes the moves that a crash has left undone.
//! The folder itself is never renamed, so it may be a mount point or hold other files.
//!
//! The set's last entry is its key. The old key goes first and the new one comes last, so a set that
//! has its key is whole.

use std::fs::{self, FileType};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::place::{lock_for, resolve, sync_folder};
use crate::temporary::without_interruption;
use crate::{Error, LockFile, PathContext, Temporary};

/// In `staging` and `ready`, a file with this suffix marks an entry that the new set lacks.
const ABSENT: &str = ".absent";

/// Entries that are being written, locked against a second writer.
#[derive(Debug)]
pub struct FileSet {
    names: Names,
    staging: Temporary,
    _lock: LockFile,
}

#[derive(Debug)]
struct Names {
    folder: PathBuf,
    tag: String,
    entries: Vec<String>,
}

impl FileSet {
    /// `tag` tells this set's hidden files from those of other sets in `folder`, which is made if needed.
    pub fn begin(folder: &Path, tag: &str, entries: &[impl AsRef<str>]) -> Result<Self, Error> {
        let names = Names::new(folder, tag, entries)?;
        fs::create_dir_all(&names.folder).at(folder, "create the folder")?;
        let _lock = lock_for(&folder.join(tag), &names.hidden("lock"))?;
        names.move_into_place()?;
        let staging = Temporary::folder_at(names.hidden("staging"))?;
        Ok(Self { names, staging, _lock })
    }

    /// For a reader that has found no key: finishes the set that a killed writer has committed.
    /// Says whether there was one.
    pub fn finish_moves(
        folder: &Path,
        tag: &str,
        entries: &[impl AsRef<str>],
    ) -> Result<bool, Error> {
        let names = Names::new(folder, tag, entries)?;
        if !names.hidden("ready").exists() {
            return Ok(false);
        }
        // A writer that is alive finishes its moves at once.
        let lock = LockFile::acquire(&names.hidden("lock"), Duration::from_secs(10))?;
        let _lock = lock.ok_or_else(|| Error::Busy { path: folder.join(tag) })?;
        names.move_into_place()?;
        Ok(true)
    }

    /// The folder to write the entries into.
    pub fn staging(&self) -> &Path {
        self.staging.path()
    }

    /// Puts the entries in place. An old entry that was not written anew is removed.
    pub fn commit(self) -> Result<(), Error> {
        let Self { names, staging, _lock } = self;
        for entry in &names.entries {
            if kind_at(&staging.path().join(entry))?.is_none() {
                let mark = staging.path().join(format!("{entry}{ABSENT}"));
                fs::write(&mark, "").at(&mark, "create")?;
            }
        }
        sync_folder(staging.path());
        staging.keep_as(&names.hidden("ready")).at(&names.folder, "write in")?;
        sync_folder(&names.folder);
        names.move_into_place()
    }
}

impl Names {
    fn new(folder: &Path, tag: &str, entries: &[impl AsRef<str>]) -> Result<Self, Error> {
        let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
        let entries = entries.iter().map(|entry| entry.as_ref().to_owned()).collect();
        Ok(Self { folder: resolve(folder)?, tag: tag.into(), entries })
    }

    fn hidden(&self, what: &str) -> PathBuf {
        let dot = if self.tag.is_empty() { "" } else { "." };
        self.folder.join(format!(".tallow-{}{dot}{what}", self.tag))
    }

    /// It can be stopped after any step, and called again.
    fn move_into_place(&self) -> Result<(), Error> {
        let ready = self.hidden("ready");
        without_interruption(|| {
            if let Some(key) = self.entries.last()
                && kind_at(&ready.join(key))?.is_some()
            {
                remove_if_there(&self.folder.join(key))?;
            }
            for entry in &self.entries {
                let new = ready.join(entry);
                let destination = self.folder.join(entry);
                let kind = kind_at(&new)?;
                let is_absent = kind_at(&ready.join(format!("{entry}{ABSENT}")))?.is_some();
                if is_absent || kind.is_some_and(|kind| kind.is_dir()) {
                    remove_if_there(&destination)?;
                }
                if kind.is_some() {
                    fs::rename(&new, &destination).at(&destination, "replace")?;
                }
            }
            sync_folder(&self.folder);
            remove_if_there(&ready)
        })
    }
}

/// `None` only if nothing is there. Mistaking a failure of storage for absence would lose the
/// entry.
fn kind_at(path: &Path) -> Result<Option<FileType>, Error> {
    match path.symlink_metadata() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        found => Ok(Some(found.at(path, "look at")?.file_type())),
    }
}

fn remove_if_there(path: &Path) -> Result<(), Error> {
    match kind_at(path)? {
        Some(kind) if kind.is_dir() => fs::remove_dir_all(path).at(path, "remove"),
        Some(_) => fs::remove_file(path).at(path, "remove"),
        None => Ok(()),
    }
}
