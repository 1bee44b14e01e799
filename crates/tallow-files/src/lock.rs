use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Once;
use std::time::{Duration, Instant};

use crate::{Error, PathContext, Temporary};

const BETWEEN_TRIES: Duration = Duration::from_millis(10);

/// Locks an open file against other processes until it is closed. False if another still holds
/// the lock after `patience`.
///
/// Some clusters' file systems have no locks. There it warns once, and is true.
pub fn lock(file: &File, path: &Path, patience: Duration) -> bool {
    static WARNED: Once = Once::new();
    let start = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return true,
            Err(TryLockError::WouldBlock) if start.elapsed() >= patience => return false,
            Err(TryLockError::WouldBlock) => std::thread::sleep(BETWEEN_TRIES),
            Err(TryLockError::Error(cause)) => {
                let path = path.display();
                WARNED.call_once(|| {
                    log::warn!("{path}: cannot lock: {cause}; a second writer would go unnoticed");
                });
                return true;
            }
        }
    }
}

/// A file that exists to be [locked](lock), and is removed with the lock.
#[derive(Debug)]
pub struct LockFile {
    // This field is dropped first, so the file is removed while the lock is still held.
    _name: Temporary,
    _file: File,
}

impl LockFile {
    /// The lock under which one process makes `path`, a file of a cache, while the others wait.
    /// `None` where the cache cannot be written, and then each process works for itself.
    pub fn for_cached(path: &Path) -> Option<Self> {
        const QUIET_WAIT: Duration = Duration::from_secs(5);

        fs::create_dir_all(path.parent()?).ok()?;
        let lock = path.with_file_name(format!(".tallow-{}.lock", path.file_stem()?.display()));
        Self::acquire(&lock, QUIET_WAIT).ok()?.or_else(|| {
            log::info!(
                "waiting for another process to index the data; it holds {}",
                lock.display()
            );
            Self::acquire(&lock, Duration::MAX).ok()?
        })
    }

    /// `None` if another process still holds it after `patience`.
    pub fn acquire(path: &Path, patience: Duration) -> Result<Option<Self>, Error> {
        crate::url::check_local(path)?;
        let start = Instant::now();
        loop {
            let file = File::options().append(true).create(true).open(path).at(path, "create")?;
            if !lock(&file, path, patience.saturating_sub(start.elapsed())) {
                return Ok(None);
            }
            // The holder that was waited for has removed its file, and a lock on that guards nothing.
            let locked = file.metadata().at(path, "read")?;
            if fs::metadata(path).is_ok_and(|named| named.ino() == locked.ino()) {
                return Ok(Some(Self { _name: Temporary::adopt(path), _file: file }));
            }
        }
    }
}
