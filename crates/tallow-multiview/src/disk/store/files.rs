//! An open store's files, read by extents.

use std::path::Path;

use tallow_files::{PathContext, StoredFile};

use super::records::{Extent, Header, damaged};
use super::{CAMERAS, INDEX, part_name};
use crate::{Error, Size};

#[derive(Debug)]
pub(in crate::disk) struct Store {
    pub(super) size: Size,
    pub(super) is_raw: bool,
    pub(super) settings: String,
    pub(super) cameras: StoredFile,
    pub(super) parts: Vec<StoredFile>,
}

impl Store {
    /// The files must have the lengths that the index states.
    pub(super) fn open(
        folder: &Path,
        header: Header,
        cameras_bytes: u64,
        part_bytes: &[u64],
    ) -> Result<Self, Error> {
        let size = Size { height: header.height as usize, width: header.width as usize };
        let size = size.checked().map_err(|error| damaged(&folder.join(INDEX), error))?;
        let cameras = file_of(&folder.join(CAMERAS), cameras_bytes)?;
        let mut parts = Vec::new();
        for (number, &bytes) in part_bytes.iter().enumerate() {
            parts.push(file_of(&folder.join(part_name(number)), bytes)?);
        }
        Ok(Self {
            size,
            is_raw: header.jpeg_quality == 0,
            settings: header.settings,
            cameras,
            parts,
        })
    }

    pub(super) fn read_table(&self, table: &Extent, scene: &Path) -> Result<Vec<u8>, Error> {
        read(&self.cameras, table, scene)
    }

    pub(super) fn read_part(&self, extent: &Extent, source: &Path) -> Result<Vec<u8>, Error> {
        match (&extent.failure, self.parts.get(extent.part as usize)) {
            (Some(cause), _) => Err(not_prepared(self.cameras.path(), cause)),
            (None, Some(part)) => read(part, extent, source),
            (None, None) => {
                Err(damaged(self.cameras.path(), format!("there is no part {}", extent.part)))
            }
        }
    }
}

/// `source` is what the bytes were made from.
fn read(file: &StoredFile, extent: &Extent, source: &Path) -> Result<Vec<u8>, Error> {
    let fault = |cause: &str| {
        damaged(file.path(), format!("byte {} ({}): {cause}", extent.offset, source.display()))
    };
    if extent.offset.saturating_add(extent.length) > file.size() {
        return Err(fault("it lies past the end"));
    }
    let mut bytes = vec![0; extent.length as usize];
    file.read_at(extent.offset, &mut bytes).at(file.path(), "read")?;
    if crc32fast::hash(&bytes) != extent.crc {
        return Err(fault("checksum mismatch"));
    }
    Ok(bytes)
}

pub(super) fn not_prepared(file: &Path, cause: &str) -> Error {
    Error::invalid(file.parent().unwrap_or(file), format!("when it was prepared: {cause}"))
}

fn file_of(path: &Path, expected_bytes: u64) -> Result<StoredFile, Error> {
    let file = StoredFile::among_many(path)?;
    if file.size() != expected_bytes {
        return Err(damaged(path, format!("it has {} bytes, not {expected_bytes}", file.size())));
    }
    Ok(file)
}
