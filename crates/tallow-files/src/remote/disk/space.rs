//! Holds a cache's folder to its limit, whichever processes write there.
//!
//! A file's whole size is added to the `ledger` before the file is made, under the ledger's lock. A
//! kill can leave the ledger too high, which the next count mends, but never too low.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::cache_folder::create_private;

const LEDGER: &str = "ledger";
const BLOCK_BYTES: u64 = 4096;
/// What a file's name takes in its folder.
const NAME_BYTES: u64 = 256;
/// What the folder and the ledger themselves take.
const RESERVE_BYTES: u64 = 2 * BLOCK_BYTES;
/// A full cache frees one tenth of its limit at once, since it must list all its files each time.
const FREED_PART: u64 = 10;
/// A process that holds the ledger for longer may be suspended, and caching is not worth that wait.
const PATIENCE: Duration = Duration::from_secs(2);
/// The folder may be one that the user has linked to, which others can enter.
const PRIVATE_FILE: u32 = 0o600;

pub(super) struct Space {
    folder: PathBuf,
    limit_bytes: u64,
    /// Whether the last wait for the ledger was in vain. Until it is free again, nobody waits.
    is_blocked: AtomicBool,
}

impl Space {
    pub(super) fn new(folder: PathBuf, limit_bytes: u64) -> Self {
        let space = Self { folder, limit_bytes, is_blocked: false.into() };
        // The limit may have been lowered. With 0 this process leaves the cache to others.
        if limit_bytes > 0 && space.path_of(LEDGER).exists() {
            let _ = space.locked_ledger().and_then(|ledger| space.charge(&ledger, 0));
        }
        space
    }

    pub(super) fn path_of(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// A file of this length, to write in. `None` if the limit has no room for it.
    pub(super) fn file(&self, name: &str, length: u64) -> io::Result<Option<File>> {
        if cost_of(length) + RESERVE_BYTES > self.limit_bytes {
            return Ok(None);
        }
        let path = self.path_of(name);
        let whole = || {
            let file = File::options().write(true).open(&path).ok();
            file.filter(|file| file.metadata().is_ok_and(|file| file.len() == length))
        };
        if let Some(file) = whole() {
            return Ok(Some(file));
        }
        let ledger = self.locked_ledger()?;
        if let Some(file) = whole() {
            return Ok(Some(file));
        }
        self.charge(&ledger, cost_of(length))?;
        // A file that was cut short keeps its sound pages.
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(PRIVATE_FILE)
            .open(&path)?;
        file.set_len(length)?;
        Ok(Some(file))
    }

    /// Each opening has a lock of its own, so threads exclude each other as processes do.
    fn locked_ledger(&self) -> io::Result<File> {
        create_private(&self.folder)?;
        let path = self.path_of(LEDGER);
        let mut options = File::options();
        let ledger = options.read(true).write(true).create(true).truncate(false).open(&path)?;
        let patience =
            if self.is_blocked.load(Ordering::Relaxed) { Duration::ZERO } else { PATIENCE };
        let is_locked = crate::lock(&ledger, &path, patience);
        self.is_blocked.store(!is_locked, Ordering::Relaxed);
        if !is_locked {
            let cause = "another process, which may be suspended, holds the lock on its ledger";
            return Err(io::Error::new(io::ErrorKind::WouldBlock, cause));
        }
        Ok(ledger)
    }

    /// The ledger holds the bytes in use, and their complement as a check.
    fn charge(&self, ledger: &File, cost: u64) -> io::Result<()> {
        let mut stored = [[0; 8]; 2];
        let is_read = ledger.read_exact_at(stored.as_flattened_mut(), 0).is_ok();
        let [used, check] = stored.map(u64::from_le_bytes);
        let fits = is_read && check == !used && used.saturating_add(cost) <= self.limit_bytes;
        let used = cost + if fits { used } else { self.make_room(cost)? };
        ledger.write_all_at([used, !used].map(u64::to_le_bytes).as_flattened(), 0)
    }

    /// Counts the files, and if `cost` more would not fit, removes the oldest. Gives what is then in use.
    fn make_room(&self, cost: u64) -> io::Result<u64> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            if is_segment(&entry)
                && let Ok(file) = entry.metadata()
            {
                files.push((file.modified()?, cost_of(file.len()), entry.path()));
            }
        }
        let mut used = RESERVE_BYTES + files.iter().map(|(_, cost, _)| cost).sum::<u64>();
        if used + cost <= self.limit_bytes {
            return Ok(used);
        }
        files.sort_unstable();
        for (_, freed, path) in files {
            if used + cost <= self.limit_bytes - self.limit_bytes / FREED_PART {
                break;
            }
            match fs::remove_file(path) {
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause),
                _ => used -= freed,
            }
        }
        Ok(used)
    }
}

/// Whether a file is named like a segment. No other file is ever removed.
fn is_segment(entry: &fs::DirEntry) -> bool {
    let name = entry.file_name();
    let Some((hash, rest)) = name.as_encoded_bytes().split_at_checked(32) else { return false };
    hash.iter().all(u8::is_ascii_hexdigit) && rest.starts_with(b"-")
}

fn cost_of(length: u64) -> u64 {
    length.next_multiple_of(BLOCK_BYTES) + NAME_BYTES
}
