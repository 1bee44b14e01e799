//! Whether a reader's mapped data still come from the disk.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::time::Duration;

/// A batch that is read in less time has waited for no disk.
const SHORTEST_WAIT: Duration = Duration::from_micros(100);

/// Says whether rows should be asked for ahead. That lets a disk serve them together, but only
/// costs time once they are in memory. The answer affects speed, never results.
#[derive(Debug)]
pub struct Coldness {
    is_cold: AtomicBool,
    /// What [`disk_reads`] gave last.
    reads: AtomicI64,
}

impl Default for Coldness {
    fn default() -> Self {
        Self { is_cold: true.into(), reads: disk_reads().into() }
    }
}

impl Coldness {
    /// Whether the last batch has waited for the disk.
    pub fn is_cold(&self) -> bool {
        self.is_cold.load(Relaxed)
    }

    /// Records how long a batch took to read.
    pub fn note(&self, elapsed: Duration) {
        let is_cold = elapsed >= SHORTEST_WAIT && {
            let reads = disk_reads();
            self.reads.swap(reads, Relaxed) != reads
        };
        // Storing at every batch would bounce the cache line between the cores.
        if is_cold != self.is_cold() {
            self.is_cold.store(is_cold, Relaxed);
        }
    }
}

/// A number that grows whenever the process reads from storage.
fn disk_reads() -> i64 {
    #[allow(unsafe_code, reason = "there is no safe call for it")]
    // SAFETY: all zeros is a valid `rusage`, and the call writes to nothing else.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    usage.ru_majflt + usage.ru_inblock
}
