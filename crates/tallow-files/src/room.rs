//! Whether the process may have the memory for a batch. An allocation that fails ends the process,
//! and a batch is many allocations on several threads, so the whole is asked for first.

use std::fs;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustix::process::{Resource, getrlimit};

use crate::memory_limit::JOB_BYTES;

/// Less than this is granted without a look at the limits, so small batches pay nothing.
const SMALL_BYTES: u64 = 4 << 20;
/// Left for threads' stacks and for small allocations.
const SPARE_BYTES: u64 = 32 << 20;
/// Each limit, with the line of `/proc/self/status` that it bounds.
const LIMITS: [(Resource, &str); 2] = [(Resource::As, "VmSize:"), (Resource::Data, "VmData:")];

/// The bytes of every [`Room`], which may not have been allocated yet.
static CLAIMED: AtomicU64 = AtomicU64::new(0);

/// Memory that is about to be allocated. Drop this once it has been.
#[derive(Debug)]
pub struct Room {
    bytes: u64,
}

impl Room {
    /// `None` if the machine or a cgroup has less, or if `ulimit` does not leave so much beside the
    /// other claims.
    pub fn claim(bytes: u64) -> Option<Self> {
        if bytes < SMALL_BYTES {
            return Some(Self { bytes: 0 });
        }
        if bytes > *JOB_BYTES {
            return None;
        }
        let all = CLAIMED.fetch_add(bytes, Relaxed).saturating_add(bytes);
        let room = Self { bytes };
        for (resource, name) in LIMITS {
            if let Some(limit) = getrlimit(resource).current
                && all.saturating_add(bytes_in_use(name).unwrap_or(0) + SPARE_BYTES) > limit
            {
                return None;
            }
        }
        Some(room)
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        if self.bytes > 0 {
            CLAIMED.fetch_sub(self.bytes, Relaxed);
        }
    }
}

fn bytes_in_use(name: &str) -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(name))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}
