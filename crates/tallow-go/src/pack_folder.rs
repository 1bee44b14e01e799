//! Replaces a folder's three splits and its manifest as one change.
//!
//! A pack is written under `STAGING`. Renaming that to `READY` commits it: from then on readers
//! take each entry from `READY` while it is there. The entries then move into place one by one, and
//! a later pack finishes the moves that a crash left undone. The folder itself is never renamed,
//! so it may be a mount point or hold the user's other files.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tallow_files::{LockFile, PathContext, Temporary};
use tallow_tokens::Manifest;

use crate::{Error, Split};

const STAGING: &str = ".tallow-staging";
const READY: &str = Manifest::READY;
const LOCK: &str = ".tallow-lock";

pub(crate) struct PackFolder {
    folder: PathBuf,
    staging: Temporary,
    _lock: LockFile,
}

impl PackFolder {
    pub(crate) fn begin(folder: &Path) -> Result<Self, Error> {
        tallow_files::check_local(folder)?;
        fs::create_dir_all(folder).at(folder, "create the folder")?;
        refuse_foreign_files(folder)?;
        let lock = LockFile::acquire(&folder.join(LOCK), Duration::ZERO)?;
        let lock = lock.ok_or_else(|| Error::Busy { path: folder.into() })?;
        move_into_place(folder)?;
        let staging = Temporary::folder_at(folder.join(STAGING))?;
        for split in Split::ALL {
            fs::create_dir(staging.path().join(split.name())).at(folder, "write in")?;
        }
        Ok(Self { folder: folder.into(), staging, _lock: lock })
    }

    pub(crate) fn staging(&self) -> &Path {
        self.staging.path()
    }

    pub(crate) fn commit(self, manifest: &Manifest) -> Result<(), Error> {
        manifest.write(self.staging())?;
        refuse_foreign_files(&self.folder)?;
        self.staging.keep_as(&self.folder.join(READY)).at(&self.folder, "write in")?;
        File::open(&self.folder).and_then(|folder| folder.sync_all()).ok();
        move_into_place(&self.folder)
    }
}

fn move_into_place(folder: &Path) -> Result<(), Error> {
    let ready = folder.join(READY);
    for entry in Split::ALL.map(Split::name).into_iter().chain([Manifest::FILE_NAME]) {
        let new = ready.join(entry);
        let place = folder.join(entry);
        if new.is_dir() {
            remove_if_there(&place)?;
        }
        if new.exists() {
            fs::rename(&new, &place).at(&place, "replace")?;
        }
    }
    remove_if_there(&ready)
}

fn remove_if_there(folder: &Path) -> Result<(), Error> {
    if folder.exists() {
        fs::remove_dir_all(folder).at(folder, "remove")?;
    }
    Ok(())
}

/// Only what the current manifest lists may be replaced.
fn refuse_foreign_files(folder: &Path) -> Result<(), Error> {
    let path = Manifest::current(folder, Manifest::FILE_NAME);
    let manifest = Manifest::of_folder(folder)?;
    if manifest.is_none() && path.exists() {
        return Err(Error::NotOurs { path });
    }
    for split in Split::ALL {
        let path = Manifest::current(folder, split.name());
        if !path.exists() {
            continue;
        }
        let listed = manifest.as_ref().and_then(|manifest| manifest.shards.get(&split));
        for entry in fs::read_dir(&path).at(&path, "list")? {
            let entry = entry.at(&path, "list")?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let left_by_macos = name == ".DS_Store" || name.starts_with("._");
            if !left_by_macos && !listed.is_some_and(|shards| shards.contains_key(&name)) {
                return Err(Error::NotOurs { path: entry.path() });
            }
        }
    }
    Ok(())
}
