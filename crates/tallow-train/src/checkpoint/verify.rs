//! Tells whole checkpoints from damaged ones.

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use tallow_files::{FileStream, PathContext};

use super::manifest::Manifest;
use crate::Error;
use crate::tensor_file::Checksum;

/// Reads every file, a piece at a time.
pub(super) fn verify(folder: &Path, manifest: &Manifest) -> Result<(), Error> {
    for (name, &expected) in &manifest.files {
        let path = folder.join(name);
        if checksum_of(&path)? != expected {
            return Err(Error::Damaged { path, cause: "checksum mismatch".into() });
        }
    }
    Ok(())
}

fn checksum_of(path: &Path) -> Result<Checksum, Error> {
    let mut file = FileStream::open(path)?;
    let mut buffer = vec![0; 1 << 20];
    let mut crc = crc32fast::Hasher::new();
    let mut bytes = 0;
    loop {
        match file.read(&mut buffer).at(path, "read")? {
            0 => return Ok(Checksum { bytes, crc32: crc.finalize() }),
            read => {
                crc.update(&buffer[..read]);
                bytes += read as u64;
            }
        }
    }
}

/// The first that `read` finds whole, with a warning of each before it. If there are some and none
/// is whole, that is an error.
pub(super) fn first_whole<T>(
    paths: impl Iterator<Item = PathBuf>,
    read: impl Fn(&Path) -> Result<T, Error>,
) -> Result<Option<T>, Error> {
    let mut damage = Vec::new();
    for path in paths {
        match read(&path) {
            Err(error) if is_damage(&error) => damage.push(error),
            outcome => {
                damage
                    .iter()
                    .for_each(|error| log::warn!("{error}; going back to {}", path.display()));
                return outcome.map(Some);
            }
        }
    }
    damage.into_iter().next().map_or(Ok(None), Err)
}

/// Trouble that may pass, such as a refused permission, must not send a run back in time.
pub(super) fn is_damage(error: &Error) -> bool {
    match error {
        Error::File(tallow_files::Error::Io { cause, .. }) => cause.kind() == ErrorKind::NotFound,
        error => matches!(error, Error::Damaged { .. }),
    }
}
