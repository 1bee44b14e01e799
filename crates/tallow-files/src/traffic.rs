use std::sync::atomic::{AtomicU64, Ordering};

pub(crate) static REQUESTS: AtomicU64 = AtomicU64::new(0);
pub(crate) static FETCHED_BYTES: AtomicU64 = AtomicU64::new(0);
pub(crate) static READ_BYTES: AtomicU64 = AtomicU64::new(0);

/// What this process has asked of object storage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Requests, retries included. Each page of a listing counts, and an upload does not.
    pub requests: u64,
    /// The bytes that came over the network.
    pub fetched_bytes: u64,
    /// The bytes that were read of objects, from there or from the cache.
    pub read_bytes: u64,
}

impl Traffic {
    /// Since the process began.
    pub fn so_far() -> Self {
        Self {
            requests: REQUESTS.load(Ordering::Relaxed),
            fetched_bytes: FETCHED_BYTES.load(Ordering::Relaxed),
            read_bytes: READ_BYTES.load(Ordering::Relaxed),
        }
    }

    /// Since this was taken.
    pub fn since(self) -> Self {
        let now = Self::so_far();
        Self {
            requests: now.requests - self.requests,
            fetched_bytes: now.fetched_bytes - self.fetched_bytes,
            read_bytes: now.read_bytes - self.read_bytes,
        }
    }

    /// The share of the bytes read that was not fetched. `None` if none was read.
    pub fn hit_rate(&self) -> Option<f64> {
        let spared = self.read_bytes.saturating_sub(self.fetched_bytes);
        (self.read_bytes > 0).then(|| spared as f64 / self.read_bytes as f64)
    }
}
