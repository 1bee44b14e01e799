use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tallow_files::{Entry, LockFile, PathContext};

use super::records::{Progress, unseal};
use super::{CAMERAS, INDEX, INDEX_FORMAT, PROGRESS, PROGRESS_FORMAT, part_name};
use crate::Error;

pub(super) fn draft_of(store: &Path) -> PathBuf {
    let mut name = store.file_name().unwrap_or_default().to_owned();
    name.push(".partial");
    store.with_file_name(name)
}

/// Where a store is to be, locked against a second writer.
pub(super) struct Site {
    pub(super) store: PathBuf,
    pub(super) draft: PathBuf,
    _lock: LockFile,
}

impl Site {
    /// Fails if writing there would destroy anything but a store.
    pub(super) fn claim(asked: &Path) -> Result<Self, Error> {
        tallow_files::check_local(asked)?;
        let store =
            fs::canonicalize(asked).or_else(|_| std::path::absolute(asked)).at(asked, "open")?;
        let draft = draft_of(&store);
        let parent = store.parent().unwrap_or(&store);
        fs::create_dir_all(parent).at(parent, "create the folder")?;
        let device = |path: &Path| fs::metadata(path).ok().map(|found| found.dev());
        if device(&store).is_some_and(|own| Some(own) != device(parent)) {
            return Err(Error::invalid(asked, "it is a mount point; name a new folder within it"));
        }
        if std::env::current_dir().is_ok_and(|current| current == store) {
            return Err(Error::invalid(
                asked,
                "it is the current folder; name a new folder within it",
            ));
        }
        let name = store.file_name().unwrap_or_default().display();
        let lock = LockFile::acquire(&parent.join(format!(".tallow-{name}.lock")), Duration::ZERO)?;
        let lock = lock.ok_or_else(|| Error::invalid(asked, "another process is preparing it"))?;
        check_only_a_store(&store)?;
        INDEX_FORMAT.check_replaceable(&store.join(INDEX))?;
        check_only_a_store(&draft)?;
        Ok(Self { store, draft, _lock: lock })
    }

    /// How far an earlier writer came, if its files are still as long as it left them.
    pub(super) fn earlier_progress(&self) -> Option<Progress> {
        let progress: Progress = unseal(&PROGRESS_FORMAT, &self.draft.join(PROGRESS)).ok()?;
        let parts = progress
            .part_bytes
            .iter()
            .enumerate()
            .map(|(number, &bytes)| (part_name(number), bytes));
        let others =
            [(INDEX.into(), progress.index.length), (CAMERAS.into(), progress.cameras_bytes)];
        let is_whole =
            |(name, bytes): (String, u64)| Entry::file_size(&self.draft.join(name)) >= Some(bytes);
        (!progress.part_bytes.is_empty() && parts.chain(others).all(is_whole)).then_some(progress)
    }
}

fn check_only_a_store(folder: &Path) -> Result<(), Error> {
    let is_ours = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let number = name.strip_prefix("part-").and_then(|number| number.parse().ok());
        let is_named = [INDEX, CAMERAS, PROGRESS].contains(&&*name)
            || number.map(part_name).is_some_and(|part| part == name);
        is_named && !Entry::is_folder(file)
    };
    let stranger = match Entry::find(folder)? {
        None => return Ok(()),
        Some(Entry::Folder) => other_entries(folder)?.into_iter().find(|file| !is_ours(file)),
        Some(_) => Some(folder.into()),
    };
    stranger.map_or(Ok(()), |file| {
        let cause = format!(
            "{} is no part of a scene store, and would be lost; name another place",
            file.display()
        );
        Err(Error::invalid(folder, cause))
    })
}

/// All entries, hidden ones too, but for our own temporary files and a file manager's.
fn other_entries(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).at(folder, "list")? {
        let entry = entry.at(folder, "list")?;
        let name = entry.file_name();
        let is_litter = |start: &&str| name.as_encoded_bytes().starts_with(start.as_bytes());
        if ![".tallow-", ".DS_Store", "._"].iter().any(is_litter) {
            paths.push(entry.path());
        }
    }
    Ok(paths)
}
