//! Tells whole checkpoints from damaged ones.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use tallow_files::StoredFile;

use super::manifest::Manifest;
use crate::{Error, tensor_file};

/// Reads every file, a piece at a time.
pub(super) fn verify(folder: &Path, manifest: &Manifest) -> Result<(), Error> {
    for (name, &expected) in &manifest.files {
        tensor_file::verify(&StoredFile::open(&folder.join(name))?, expected)?;
    }
    Ok(())
}

/// The first checkpoint that `read` finds whole, with a warning for each damaged one before it. If
/// all are damaged, the first one's damage is the error. `None` if there are no paths.
pub(super) fn first_whole<T>(
    paths: impl Iterator<Item = PathBuf>,
    read: impl Fn(&Path) -> Result<T, Error>,
) -> Result<Option<T>, Error> {
    let mut damage = Vec::new();
    for path in paths {
        match read(&path) {
            Err(error) if is_damage(&error) => damage.push(error),
            outcome => {
                for error in &damage {
                    log::warn!("{error}; going back to {}", path.display());
                }
                return outcome.map(Some);
            }
        }
    }
    match damage.into_iter().next() {
        Some(first) => Err(first),
        None => Ok(None),
    }
}

/// Trouble that may pass, such as a refused permission, must not send a run back in time.
pub(super) fn is_damage(error: &Error) -> bool {
    match error {
        Error::File(tallow_files::Error::Io { cause, .. }) => cause.kind() == ErrorKind::NotFound,
        error => matches!(error, Error::Damaged { .. }),
    }
}
