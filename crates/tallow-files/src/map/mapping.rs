//! One map of a whole file.

use std::io;
use std::ops::{Deref, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{Advice, Mmap, MmapOptions};
use rustix::process::{Resource, getrlimit};

use super::guard::Guard;
use crate::local::LocalFile;

/// The bytes of all the process's [`Mapping`]s.
static MAPPED_BYTES: AtomicU64 = AtomicU64::new(0);

/// How a map will be read. It decides how much the system fetches for a page that is not in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// Nearly all of it, or in long runs. The system fetches megabytes.
    Dense,
    /// A few KiB here and there. The system fetches that page alone, so ask for
    /// [what will be read](crate::StoredFile::will_read) while the file [is cold](crate::Coldness).
    Scattered,
}

#[derive(Debug)]
pub(crate) struct Mapping {
    // Fields are dropped in this order, and the guard must go before the map.
    guard: Guard,
    map: Mmap,
    file: Arc<LocalFile>,
}

impl Mapping {
    pub(crate) fn new(file: &Arc<LocalFile>, pattern: Pattern) -> io::Result<Self> {
        let mut options = MmapOptions::new();
        options.len(file.stamp.size as usize);
        #[allow(unsafe_code, reason = "mapping is what lets ranks share a file")]
        // SAFETY: another process may change the bytes, so readers treat them as any input, and call
        // `check_unchanged` before they hand on what they have read. `Guard` covers truncation.
        let map = file.checked(|file| unsafe { options.map(file) })?;
        let _ = match pattern {
            // Where the file system has large pages, they spare a page-table walk for each access.
            #[cfg(target_os = "linux")]
            Pattern::Dense => map.advise(Advice::HugePage),
            #[cfg(not(target_os = "linux"))]
            Pattern::Dense => Ok(()),
            Pattern::Scattered => map.advise(Advice::Random),
        };
        let guard =
            Guard::new(&map).ok_or_else(|| io::Error::other("too many files are mapped"))?;
        MAPPED_BYTES.fetch_add(map.len() as u64, Ordering::Relaxed);
        Ok(Self { guard, map, file: Arc::clone(file) })
    }

    /// Whether all maps, with `bytes` more, take at most a quarter of the address space that
    /// `ulimit -v` allows.
    pub(crate) fn has_room_for(bytes: u64) -> bool {
        let allowed = getrlimit(Resource::As).current.unwrap_or(u64::MAX) / 4;
        MAPPED_BYTES.load(Ordering::Relaxed).saturating_add(bytes) <= allowed
    }

    /// Fails if what has been read so far may not be what the file held when it was opened.
    pub(crate) fn check_unchanged(&self) -> io::Result<()> {
        self.file.check_mapped()?;
        if self.guard.has_faulted() {
            return Err(io::Error::other("it was cut while it was read, or its storage failed"));
        }
        Ok(())
    }

    pub(crate) fn will_read(&self, bytes: Range<usize>) {
        if bytes.end <= self.map.len() {
            let _ = self.map.advise_range(Advice::WillNeed, bytes.start, bytes.len());
        }
    }
}

impl Deref for Mapping {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.map
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        MAPPED_BYTES.fetch_sub(self.map.len() as u64, Ordering::Relaxed);
    }
}
