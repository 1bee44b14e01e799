use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Error, PathContext};

/// The path of every [`Temporary`] of the process. The lock is held while a temporary is made,
/// renamed or removed, so that the set always agrees with the disk.
static LIVE: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

fn live() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    LIVE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A file or folder that is removed when this is dropped, or by [`remove_temporaries`].
#[derive(Debug)]
pub struct Temporary {
    /// Empty once it has been kept.
    path: PathBuf,
}

impl Temporary {
    /// A new folder in the system's temporary folder.
    pub fn folder() -> Result<Self, Error> {
        let mut live = live();
        let made = tempfile::Builder::new().prefix("tallow-").tempdir();
        let path = made.at(&std::env::temp_dir(), "make a folder in")?.keep();
        live.insert(path.clone());
        Ok(Self { path })
    }

    /// An empty folder at `path`, in place of any that a killed writer left there. The caller
    /// must be the only one to use that path, as under a [`LockFile`](crate::LockFile).
    pub fn folder_at(path: impl Into<PathBuf>) -> Result<Self, Error> {
        let path = path.into();
        let path = std::path::absolute(&path).at(&path, "create the folder")?;
        let mut live = live();
        remove(&path);
        fs::create_dir(&path).at(&path, "create the folder")?;
        live.insert(path.clone());
        Ok(Self { path })
    }

    /// A new hidden file in `folder`, which is made if needed. Errors name `destination`.
    pub(crate) fn file_in(folder: &Path, destination: &Path) -> Result<(Self, File), Error> {
        let mut live = live();
        fs::create_dir_all(folder).at(folder, "create the folder")?;
        let made = tempfile::Builder::new()
            .prefix(".tallow-")
            .suffix(".tmp")
            .permissions(fs::Permissions::from_mode(0o666))
            .tempfile_in(folder);
        let (file, path) = made.and_then(|file| Ok(file.keep()?)).at(destination, "create")?;
        live.insert(path.clone());
        Ok((Self { path }, file))
    }

    /// Takes over a file that is there.
    pub(crate) fn adopt(path: &Path) -> Self {
        live().insert(path.into());
        Self { path: path.into() }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Renames it to `destination`, where it stays. If that fails, it is removed.
    pub fn keep_as(mut self, destination: &Path) -> io::Result<()> {
        let mut live = live();
        fs::rename(&self.path, destination)?;
        live.remove(&std::mem::take(&mut self.path));
        Ok(())
    }
}

/// Moves the folder `new` to `destination`, and removes what was there. If that fails, both stay.
///
/// Where the file system cannot swap two names, a kill may leave neither at `destination`.
pub(crate) fn replace_folder(new: &Path, destination: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    let _live = live();
    if renameat_with(CWD, new, CWD, destination, RenameFlags::EXCHANGE).is_ok() {
        remove(new);
        return Ok(());
    }
    let mut aside = new.as_os_str().to_owned();
    aside.push(".old");
    remove(aside.as_ref());
    let had_old = fs::rename(destination, &aside).is_ok();
    let moved = fs::rename(new, destination);
    match moved {
        Err(_) if had_old => fs::rename(&aside, destination)?,
        _ => remove(aside.as_ref()),
    }
    moved
}

/// Keeps [`remove_temporaries`], and so the end of the process on a signal, waiting for `work`.
pub(crate) fn without_interruption<T>(work: impl FnOnce() -> T) -> T {
    let _live = live();
    work()
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let mut live = live();
        if live.remove(&self.path) {
            remove(&self.path);
        }
    }
}

/// Removes every [`Temporary`], and so every unfinished [`AtomicFile`](crate::AtomicFile), for a
/// process that is about to end on a signal. Call it from a thread, not from the signal's handler.
///
/// The caller must then end the process: from here on, any thread that would make or keep a
/// temporary file waits for ever.
pub fn remove_temporaries() {
    let live = live();
    for path in live.iter() {
        remove(path);
    }
    std::mem::forget(live);
}

fn remove(path: &Path) {
    // Another thread may add a file to a folder while that is being emptied.
    for _ in 0..10 {
        if fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)).is_ok() || !path.exists() {
            return;
        }
    }
}
