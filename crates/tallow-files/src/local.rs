//! A file on a local disk, and whether it is still as it was when it was opened.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::process::{Resource, getrlimit};

/// What the system says of a file, to compare with what it says later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub(crate) size: u64,
    modified: (i64, i64),
    inode: u64,
    /// When its name, owner or mode last changed.
    inode_changed: (i64, i64),
}

impl Stamp {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        Self {
            size: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            inode: metadata.ino(),
            inode_changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    pub(crate) fn modified_at(self) -> SystemTime {
        let (seconds, nanoseconds) = self.modified;
        UNIX_EPOCH + Duration::new(seconds.clamp(0, 1 << 40) as u64, nanoseconds as u32)
    }

    /// A write sets the modification time before it changes any byte. So if this is true after a
    /// read, no write has affected that read.
    fn has_bytes_of(self, earlier: Self) -> bool {
        self.size == earlier.size && self.modified == earlier.modified
    }

    /// Some FUSE file systems number their inodes anew, so another number alone proves nothing.
    fn is_other_file_than(self, earlier: Self) -> bool {
        self.inode != earlier.inode && self.inode_changed != earlier.inode_changed
    }

    pub(crate) fn check_same_as(self, earlier: Self) -> io::Result<()> {
        if self.is_other_file_than(earlier) || !self.has_bytes_of(earlier) {
            return Err(changed());
        }
        Ok(())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("it has changed since it was opened; let its writer finish, and start again")]
struct Changed;

pub(crate) fn changed() -> io::Error {
    io::Error::other(Changed)
}

/// Whether a read has failed because its file has changed, so that no other try can succeed.
pub fn is_of_change(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<Changed>())
}

#[derive(Debug)]
pub(crate) struct LocalFile {
    /// So that it is found again after the working folder has changed.
    absolute: PathBuf,
    pub(crate) stamp: Stamp,
    /// Set at the first read, to `None` if the file is opened anew for each read.
    descriptor: OnceLock<Option<Descriptor>>,
}

impl LocalFile {
    /// A file that is opened at its first read.
    pub(crate) fn unopened(path: &Path, metadata: &Metadata) -> io::Result<Self> {
        let absolute = std::path::absolute(path)?;
        Ok(Self { absolute, stamp: Stamp::of(metadata), descriptor: OnceLock::new() })
    }

    /// A file that is opened now and stays open, however many others are open.
    pub(crate) fn held(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let unopened = Self::unopened(path, &file.metadata()?)?;
        Ok(Self { descriptor: Some(Descriptor::new(file)).into(), ..unopened })
    }

    /// Calls `read`, and then fails if the file has changed or another has taken its place.
    pub(crate) fn checked<T>(&self, read: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        self.unchecked(|file| {
            let outcome = read(file);
            Stamp::of(&file.metadata()?).check_same_as(self.stamp)?;
            outcome
        })
    }

    /// Calls `call` without looking for a change. This is for read-ahead hints, and for bytes that
    /// their reader verifies itself.
    pub(crate) fn unchecked<T>(&self, call: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        match self.descriptor.get_or_init(|| Descriptor::if_room(&self.absolute)) {
            Some(Descriptor(file)) => call(file),
            None => call(&File::open(&self.absolute)?),
        }
    }

    /// Fails if the file has been written to. It does not fail if another file has taken the name,
    /// since a map then keeps the old bytes.
    pub(crate) fn check_mapped(&self) -> io::Result<()> {
        let now = match self.descriptor.get() {
            Some(Some(Descriptor(file))) => Stamp::of(&file.metadata()?),
            _ => match fs::metadata(&self.absolute) {
                Ok(named) => Stamp::of(&named),
                Err(_) => return Ok(()),
            },
        };
        if now.is_other_file_than(self.stamp) || now.has_bytes_of(self.stamp) {
            return Ok(());
        }
        Err(changed())
    }
}

/// How many [`Descriptor`]s the process has.
static KEPT_OPEN: AtomicU64 = AtomicU64::new(0);

#[derive(Debug)]
struct Descriptor(File);

impl Descriptor {
    fn new(file: File) -> Self {
        KEPT_OPEN.fetch_add(1, Ordering::Relaxed);
        Self(file)
    }

    /// Opens the file, unless the kept descriptors already take a quarter of the process's limit.
    fn if_room(path: &Path) -> Option<Self> {
        let allowed = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 4;
        if KEPT_OPEN.load(Ordering::Relaxed) >= allowed {
            return None;
        }
        File::open(path).ok().map(Self::new)
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        KEPT_OPEN.fetch_sub(1, Ordering::Relaxed);
    }
}
