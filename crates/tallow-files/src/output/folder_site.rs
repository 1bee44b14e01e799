//! The place of an output that is a folder, such as a prepared store.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::place::{check_apart, lock_for, resolve, sync_folder};
use crate::temporary::replace_folder;
use crate::{Error, LockFile, PathContext};

/// What a killed writer of ours, or a file manager, leaves behind.
const LITTER: [&str; 3] = [".tallow-", ".DS_Store", "._"];

/// A folder's place, locked against a second writer.
#[derive(Debug)]
pub struct FolderSite {
    path: PathBuf,
    kind: &'static str,
    _lock: LockFile,
}

impl FolderSite {
    /// `kind` names the output in errors. Fails if it would replace one of the `inputs`, or if the
    /// folder cannot be swapped for another.
    pub fn claim<'a>(
        asked: &Path,
        kind: &'static str,
        inputs: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Self, Error> {
        // The folders above come first, since `new/..` cannot be resolved until `new` is there.
        let unresolved = resolve(asked)?;
        let above = unresolved.parent().unwrap_or(&unresolved);
        fs::create_dir_all(above).at(above, "create the folder")?;
        let path = resolve(asked)?;
        let refuse = |found: &str| Error::WrongKind {
            path: asked.into(),
            expected: format!("a place for a {kind}"),
            found: format!("{found}; name a new folder within it"),
        };
        if std::env::current_dir().is_ok_and(|current| current.starts_with(&path)) {
            return Err(refuse("the current folder, or one above it"));
        }
        for input in inputs {
            check_apart(asked, input)?;
        }
        let parent = path.parent().unwrap_or(&path);
        let device = |path: &Path| fs::metadata(path).ok().map(|found| found.dev());
        if device(&path).is_some_and(|own| Some(own) != device(parent)) {
            return Err(refuse("a mount point"));
        }
        let _lock = lock_for(asked, &hidden_beside(&path, "lock"))?;
        Ok(Self { path, kind, _lock })
    }

    /// Where the folder is to be. It is absolute.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A path on the same file system, for a draft or the like, that no other writer uses.
    pub fn hidden_beside(&self, extension: &str) -> PathBuf {
        hidden_beside(&self.path, extension)
    }

    /// Fails if `folder` is or holds a file that is no part of such an output. `is_ours` is given each
    /// file's path below it.
    pub fn check_only_ours(
        &self,
        folder: &Path,
        is_ours: impl Fn(&Path) -> bool,
    ) -> Result<(), Error> {
        if folder.symlink_metadata().is_err() {
            return Ok(());
        }
        let is_litter = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().as_encoded_bytes();
            entry.depth() > 0 && LITTER.iter().any(|start| name.starts_with(start.as_bytes()))
        };
        let entries = WalkDir::new(folder).sort_by_file_name().into_iter();
        for entry in entries.filter_entry(|entry| !is_litter(entry)) {
            let entry = entry.map_err(std::io::Error::from).at(folder, "list")?;
            let below = entry.path().strip_prefix(folder).unwrap_or(entry.path());
            if !entry.file_type().is_dir() && (entry.depth() == 0 || !is_ours(below)) {
                return Err(Error::NotOurs { path: entry.into_path(), kind: self.kind });
            }
        }
        Ok(())
    }

    /// Replaces the folder with the finished `draft`. Fails if the folder has meanwhile gained a
    /// file that [is not ours](Self::check_only_ours).
    pub fn commit(&self, draft: &Path, is_ours: impl Fn(&Path) -> bool) -> Result<(), Error> {
        self.check_only_ours(&self.path, is_ours)?;
        replace_folder(draft, &self.path).at(&self.path, "replace")?;
        sync_folder(self.path.parent().unwrap_or(&self.path));
        Ok(())
    }
}

fn hidden_beside(path: &Path, extension: &str) -> PathBuf {
    let name = path.file_name().unwrap_or_default().display();
    path.with_file_name(format!(".tallow-{name}.{extension}"))
}
