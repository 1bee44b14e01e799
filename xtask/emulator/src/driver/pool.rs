//! The account of a device's memory.
//!
//! What is freed to the pool stays reserved until a wait trims the pool to its release threshold,
//! or the program trims it. Nothing is rounded up, and nothing is lost between allocations.

use crate::error::{Result, fail};
use crate::settings::DEVICE_BYTES;

#[derive(Default)]
pub(crate) struct Pool {
    pub used_bytes: u64,
    pub used_high_bytes: u64,
    pub reserved_bytes: u64,
    pub reserved_high_bytes: u64,
    pub release_threshold: u64,
    /// What `cuMemAlloc` has given, which is not the pool's.
    outside_bytes: u64,
    /// The most that has been allocated, in the pool or outside, since this was last taken.
    peak_bytes: u64,
}

impl Pool {
    pub fn allocate(&mut self, bytes: u64, is_from_pool: bool) -> Result<()> {
        let free_bytes = DEVICE_BYTES - self.allocated_bytes();
        if bytes > free_bytes {
            fail!(OutOfMemory, "{bytes} bytes were asked for, and {free_bytes} are free");
        }
        if is_from_pool {
            self.used_bytes += bytes;
        } else {
            self.outside_bytes += bytes;
        }
        self.trim_to(DEVICE_BYTES - self.outside_bytes);
        self.used_high_bytes = self.used_high_bytes.max(self.used_bytes);
        self.reserved_high_bytes = self.reserved_high_bytes.max(self.reserved_bytes);
        self.peak_bytes = self.peak_bytes.max(self.allocated_bytes());
        Ok(())
    }

    pub fn free(&mut self, bytes: u64, is_from_pool: bool) {
        if is_from_pool {
            self.used_bytes -= bytes;
        } else {
            self.outside_bytes -= bytes;
        }
    }

    /// What is in use stays reserved.
    pub fn trim_to(&mut self, bytes: u64) {
        self.reserved_bytes = self.reserved_bytes.min(bytes).max(self.used_bytes);
    }

    /// What the device shows as used.
    pub fn held_bytes(&self) -> u64 {
        self.reserved_bytes + self.outside_bytes
    }

    pub fn take_peak_bytes(&mut self) -> u64 {
        let now = self.allocated_bytes();
        std::mem::replace(&mut self.peak_bytes, now)
    }

    fn allocated_bytes(&self) -> u64 {
        self.used_bytes + self.outside_bytes
    }
}
