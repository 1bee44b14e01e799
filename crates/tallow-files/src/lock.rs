use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Once;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant, SystemTime};

use crate::cache_folder::create_private;
use crate::{Error, PathContext, Temporary, UnsharedFile};

const FIRST_WAIT: Duration = Duration::from_micros(100);
const LONGEST_WAIT: Duration = Duration::from_millis(10);
const BETWEEN_HEARTBEATS: Duration = Duration::from_millis(500);
/// A holder with no heartbeat for this long is taken to be suspended.
const LONGEST_SILENCE: Duration = Duration::from_secs(5);

/// Locks an open file against other processes until it is closed. False if another still holds
/// the lock after `patience`.
///
/// Some clusters' file systems have no locks. There it warns once, and returns true.
pub fn lock(file: &File, path: &Path, patience: Duration) -> bool {
    static WARNED: Once = Once::new();
    let start = Instant::now();
    let mut wait = FIRST_WAIT;
    loop {
        match file.try_lock() {
            Ok(()) => return true,
            Err(TryLockError::WouldBlock) if start.elapsed() >= patience => return false,
            Err(TryLockError::WouldBlock) => {
                std::thread::sleep(wait);
                wait = LONGEST_WAIT.min(2 * wait);
            }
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
    file: UnsharedFile,
    /// Dropping it ends the heartbeat.
    _heartbeat: Option<Sender<()>>,
}

impl LockFile {
    /// The lock under which one process makes `path`, a file of a cache, while the others wait.
    /// `None` where the cache cannot be written or the holder is suspended, and then each process
    /// works for itself.
    pub fn for_cached(path: &Path) -> Option<Self> {
        create_private(path.parent()?).ok()?;
        let lock = path.with_file_name(format!(".tallow-{}.lock", path.file_stem()?.display()));
        // Opening the file makes a network file system look at it afresh.
        let last_heartbeat = || File::open(&lock).ok()?.metadata().ok()?.modified().ok();
        let mut has_told = false;
        loop {
            let before = last_heartbeat();
            if let Some(held) = Self::acquire(&lock, LONGEST_SILENCE).ok()? {
                return Some(held.with_heartbeat());
            }
            let shown = lock.display();
            if last_heartbeat() == before {
                log::warn!(
                    "{shown}: the process that holds it seems suspended, so this one indexes the data itself"
                );
                return None;
            }
            if !has_told {
                log::info!("waiting for another process to index the data; it holds {shown}");
                has_told = true;
            }
        }
    }

    /// Keeps updating the file's modification time, so that waiting processes see that this one
    /// runs.
    fn with_heartbeat(self) -> Self {
        let Ok(file) = self.file.try_clone() else { return self };
        let (heartbeat, ended) = channel();
        let beat = move || {
            while ended.recv_timeout(BETWEEN_HEARTBEATS) == Err(RecvTimeoutError::Timeout) {
                let _ = file.set_modified(SystemTime::now());
            }
        };
        // Without the thread, others only repeat the work.
        let _ = std::thread::Builder::new().name("tallow-lock".into()).spawn(beat);
        Self { _heartbeat: Some(heartbeat), ..self }
    }

    /// `None` if another process still holds it after `patience`.
    pub fn acquire(path: &Path, patience: Duration) -> Result<Option<Self>, Error> {
        crate::url::check_local(path)?;
        let path = &crate::absolute(path)?;
        let start = Instant::now();
        loop {
            let file = File::options().append(true).create(true).open(path).at(path, "create")?;
            let file = UnsharedFile::from(file);
            if !lock(&file, path, patience.saturating_sub(start.elapsed())) {
                return Ok(None);
            }
            // The previous holder may have removed the file while we waited. A lock on a removed
            // file guards nothing, so then we start again.
            let locked = file.metadata().at(path, "read")?;
            if fs::metadata(path).is_ok_and(|named| named.ino() == locked.ino()) {
                return Ok(Some(Self { _name: Temporary::adopt(path), file, _heartbeat: None }));
            }
        }
    }
}
