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
        let mut lengths =
            vec![(INDEX.into(), progress.index.length), (CAMERAS.into(), progress.cameras_bytes)];
        for (number, &bytes) in progress.part_bytes.iter().enumerate() {
            lengths.push((part_name(number), bytes));
        }
        for (name, bytes) in lengths {
            if Entry::file_size(&self.draft.join(name))? < bytes {
                return None;
            }
        }
        (!progress.part_bytes.is_empty()).then_some(progress)
    }
}

fn check_only_a_store(folder: &Path) -> Result<(), Error> {
    let stranger = match Entry::find(folder)? {
        None => None,
        Some(Entry::Folder) => other_entries(folder)?.into_iter().find(|file| !is_store_file(file)),
        Some(_) => Some(folder.into()),
    };
    let Some(stranger) = stranger else { return Ok(()) };
    let cause = format!(
        "{} is no part of a scene store, and would be lost; name another place",
        stranger.display()
    );
    Err(Error::invalid(folder, cause))
}

fn is_store_file(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let number = name.strip_prefix("part-").and_then(|number| number.parse().ok());
    let is_part = number.is_some_and(|number| part_name(number) == name);
    (is_part || [INDEX, CAMERAS, PROGRESS].contains(&&*name)) && !Entry::is_folder(file)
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
