use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use tallow_files::FolderSite;

use super::records::{Extent, Progress, unseal};
use super::{CAMERAS, INDEX, INDEX_FORMAT, PROGRESS, PROGRESS_FORMAT, part_name};
use crate::Error;

pub(super) fn draft_of(store: &Path) -> PathBuf {
    let mut name = store.file_name().unwrap_or_default().to_owned();
    name.push(".partial");
    store.with_file_name(name)
}

/// Where a store is to be, locked against a second writer.
pub(super) struct Site {
    store: FolderSite,
    pub(super) draft: PathBuf,
}

impl Site {
    /// Fails if writing there would destroy anything but a store.
    pub(super) fn claim(asked: &Path, source: &Path) -> Result<Self, Error> {
        let store = FolderSite::claim(asked, "scene store", [source])?;
        let draft = draft_of(store.path());
        store.check_only_ours(store.path(), is_store_file)?;
        INDEX_FORMAT.check_replaceable(&store.path().join(INDEX))?;
        store.check_only_ours(&draft, is_store_file)?;
        Ok(Self { store, draft })
    }

    /// Puts the draft in the store's place.
    pub(super) fn commit(&self) -> Result<(), Error> {
        Ok(self.store.commit(&self.draft, is_store_file)?)
    }

    /// How far an earlier writer came, if its files still hold what it wrote. That takes reading them.
    pub(super) fn earlier_progress(&self) -> Option<Progress> {
        let progress: Progress = unseal(&PROGRESS_FORMAT, &self.draft.join(PROGRESS)).ok()?;
        if progress.part_bytes.is_empty() || progress.part_crcs.len() != progress.part_bytes.len() {
            return None;
        }
        let mut written = vec![
            (INDEX.into(), progress.index.length, progress.index.crc),
            (CAMERAS.into(), progress.cameras_bytes, progress.cameras_crc),
        ];
        for (number, &bytes) in progress.part_bytes.iter().enumerate() {
            written.push((part_name(number), bytes, progress.part_crcs[number]));
        }
        for (name, bytes, crc) in written {
            let path = self.draft.join(name);
            let found = first_bytes(&path, bytes).unwrap_or_default();
            if (found.length, found.crc) != (bytes, crc) {
                log::info!("starting over: {} is not as it was written", path.display());
                return None;
            }
        }
        Some(progress)
    }
}

/// The length and the checksum of a file's first bytes.
fn first_bytes(path: &Path, most: u64) -> std::io::Result<Extent> {
    let mut file = BufReader::with_capacity(1 << 20, File::open(path)?.take(most));
    let mut extent = Extent::default();
    loop {
        let bytes = file.fill_buf()?;
        if bytes.is_empty() {
            return Ok(extent);
        }
        extent.grow(bytes);
        let length = bytes.len();
        file.consume(length);
    }
}

/// By its path below the store.
fn is_store_file(file: &Path) -> bool {
    let name = file.to_string_lossy();
    let number = name.strip_prefix("part-").and_then(|number| number.parse().ok());
    let is_part = number.is_some_and(|number| part_name(number) == name);
    is_part || [INDEX, CAMERAS, PROGRESS].contains(&&*name)
}
