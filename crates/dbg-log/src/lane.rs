//! A way for the training thread to log a number without taking the state's lock, which would cost
//! more than all the rest.
//!
//! It is a ring with one writer: the thread that made the first commit. Whoever takes the lock
//! empties it first, so values keep their order.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crate::Reduce;
use crate::guard::unique_id;
use crate::keys::KeyId;

const CAPACITY: usize = 512;
const REDUCTIONS: [Reduce; 5] = [Reduce::Mean, Reduce::Min, Reduce::Max, Reduce::Sum, Reduce::Last];
const NO_WRITER: u64 = u64::MAX;
const UNNUMBERED: u64 = u64::MAX - 1;

thread_local! {
    static THREAD: Cell<u64> = const { Cell::new(UNNUMBERED) };
}

pub(crate) struct Lane {
    writer: AtomicU64,
    /// How many entries have ever been put in, and taken out.
    written: AtomicUsize,
    read: AtomicUsize,
    /// The key with the reduction in its low byte, and the value's bits.
    entries: [[AtomicU64; 2]; CAPACITY],
}

impl Lane {
    pub(crate) fn new() -> Self {
        let entries = std::array::from_fn(|_| Default::default());
        Self { writer: NO_WRITER.into(), written: 0.into(), read: 0.into(), entries }
    }

    /// Gives the lane to this thread, unless one has it.
    pub(crate) fn claim(&self) {
        if self.writer.load(Relaxed) == NO_WRITER {
            THREAD.set(Some(THREAD.get()).filter(|&id| id != UNNUMBERED).unwrap_or_else(unique_id));
            let _ = self.writer.compare_exchange(NO_WRITER, THREAD.get(), Relaxed, Relaxed);
        }
    }

    /// False if the lane is another thread's, or full.
    #[inline]
    pub(crate) fn push(&self, key: KeyId, reduce: Reduce, value: f64) -> bool {
        let written = self.written.load(Relaxed);
        if self.writer.load(Relaxed) != THREAD.get()
            || written.wrapping_sub(self.read.load(Acquire)) == CAPACITY
        {
            return false;
        }
        let [head, bits] = &self.entries[written % CAPACITY];
        head.store((key as u64) << 8 | reduce as u64, Relaxed);
        bits.store(value.to_bits(), Relaxed);
        self.written.store(written.wrapping_add(1), Release);
        true
    }

    /// Only under the state's lock.
    #[inline]
    pub(crate) fn drain(&self, mut each: impl FnMut(KeyId, Reduce, f64)) {
        let (written, mut read) = (self.written.load(Acquire), self.read.load(Relaxed));
        while read != written {
            let [head, bits] =
                self.entries[read % CAPACITY].each_ref().map(|word| word.load(Relaxed));
            each((head >> 8) as KeyId, REDUCTIONS[head as u8 as usize], f64::from_bits(bits));
            read = read.wrapping_add(1);
        }
        self.read.store(read, Release);
    }
}
