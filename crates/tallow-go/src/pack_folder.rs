//! The folder that games are packed into. Its three splits and its manifest are replaced as one change.
//!
//! Readers take each entry from the [`FileSet`]'s ready folder while it is there, so they see the
//! new pack from the moment of its commit.

use std::fs;
use std::path::{Path, PathBuf};

use tallow_files::{FileSet, PathContext};
use tallow_tokens::Manifest;

use crate::{Error, Split};

pub(crate) struct PackFolder {
    folder: PathBuf,
    set: FileSet,
}

impl PackFolder {
    pub(crate) fn begin(folder: &Path) -> Result<Self, Error> {
        tallow_files::check_local(folder)?;
        let [train, val, test] = Split::ALL.map(Split::name);
        refuse_foreign_files(folder)?;
        let set = FileSet::begin(folder, "", &[train, val, test, Manifest::FILE_NAME])?;
        for split in Split::ALL {
            fs::create_dir(set.staging().join(split.name())).at(folder, "write in")?;
        }
        Ok(Self { folder: std::path::absolute(folder).at(folder, "write in")?, set })
    }

    pub(crate) fn staging(&self) -> &Path {
        self.set.staging()
    }

    pub(crate) fn commit(self, manifest: &Manifest) -> Result<(), Error> {
        manifest.write(self.staging())?;
        refuse_foreign_files(&self.folder)?;
        Ok(self.set.commit()?)
    }
}

fn not_ours(path: PathBuf) -> Error {
    tallow_files::Error::NotOurs { path, kind: "pack of games" }.into()
}

/// Only what the current manifest lists may be replaced.
fn refuse_foreign_files(folder: &Path) -> Result<(), Error> {
    let path = Manifest::current(folder, Manifest::FILE_NAME);
    let manifest = Manifest::of_folder(folder)?;
    if manifest.is_none() && path.exists() {
        return Err(not_ours(path));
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
                return Err(not_ours(entry.path()));
            }
        }
    }
    Ok(())
}
