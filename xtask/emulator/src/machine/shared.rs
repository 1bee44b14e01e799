//! A block's shared memory, and the races in it.
//!
//! Between two barriers each warp runs once, in order. So it is enough to know the first warp that
//! read each byte and the first that wrote it: any other warp that finds a mark came after that one,
//! with nothing to order them on a card.

use std::fmt;

use super::Region;
use crate::error::{Result, fail};
use crate::program::{SHARED_START, window};
use crate::registers::{LANES, Mask, UNSET_BYTE, lanes_of};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    Read,
    Write,
    Atomic,
}

impl fmt::Display for Use {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Use::Read => "read",
            Use::Write => "write",
            Use::Atomic => "atomic update",
        })
    }
}

/// A mark is a warp's number plus one.
const NO_WARP: u8 = 0;

pub(super) struct SharedMemory {
    bytes: Vec<u8>,
    readers: Vec<u8>,
    writers: Vec<u8>,
    updaters: Vec<u8>,
    has_atomics: bool,
}

impl SharedMemory {
    pub fn new(bytes: usize) -> Self {
        Self {
            bytes: vec![UNSET_BYTE; bytes],
            readers: vec![NO_WARP; bytes],
            writers: vec![NO_WARP; bytes],
            updaters: vec![NO_WARP; bytes],
            has_atomics: false,
        }
    }

    pub fn region(&mut self) -> Region {
        let bytes = self.bytes.len() as u64;
        Region { start: window::SHARED + SHARED_START, bytes, host: self.bytes.as_mut_ptr() }
    }

    pub fn write(&mut self, offset: u64, data: &[u8]) {
        self.bytes[offset as usize..][..data.len()].copy_from_slice(data);
    }

    /// For a new block.
    pub fn clear(&mut self) {
        self.bytes.fill(UNSET_BYTE);
        self.forget_accesses();
    }

    /// At a barrier.
    pub fn forget_accesses(&mut self) {
        self.readers.fill(NO_WARP);
        self.writers.fill(NO_WARP);
        if std::mem::take(&mut self.has_atomics) {
            self.updaters.fill(NO_WARP);
        }
    }

    /// Marks an access that is within bounds, and fails if it races with an earlier one.
    #[inline(always)]
    pub fn note(
        &mut self,
        warp: usize,
        offsets: &[u64; LANES],
        bytes: usize,
        usage: Use,
        mask: Mask,
    ) -> Result<()> {
        match bytes {
            16 => self.note_each::<16>(warp, offsets, usage, mask),
            8 => self.note_each::<8>(warp, offsets, usage, mask),
            4 => self.note_each::<4>(warp, offsets, usage, mask),
            2 => self.note_each::<2>(warp, offsets, usage, mask),
            _ => self.note_each::<1>(warp, offsets, usage, mask),
        }
    }

    #[inline(always)]
    fn note_each<const BYTES: usize>(
        &mut self,
        warp: usize,
        offsets: &[u64; LANES],
        usage: Use,
        mask: Mask,
    ) -> Result<()> {
        let own = warp as u8 + 1;
        self.has_atomics |= usage == Use::Atomic;
        for lane in lanes_of(mask) {
            let range = offsets[lane] as usize..offsets[lane] as usize + BYTES;
            let is_marked = |marks: &[u8]| has_other_mark::<BYTES>(&marks[range.clone()], own);
            let earlier = if usage != Use::Read && is_marked(&self.readers) {
                Some(Use::Read)
            } else if usage != Use::Write && is_marked(&self.writers) {
                Some(Use::Write)
            } else if usage != Use::Atomic && self.has_atomics && is_marked(&self.updaters) {
                Some(Use::Atomic)
            } else {
                None
            };
            if let Some(earlier) = earlier {
                return race(usage, earlier, range.start);
            }
            let marks = match usage {
                Use::Read => &mut self.readers,
                Use::Write => &mut self.writers,
                Use::Atomic => &mut self.updaters,
            };
            for mark in &mut marks[range] {
                *mark = if *mark == NO_WARP { own } else { *mark };
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn has_other_mark<const BYTES: usize>(marks: &[u8], own: u8) -> bool {
    // Most bytes have no mark, or all have this warp's.
    if marks == [NO_WARP; BYTES] || marks == [own; BYTES] {
        return false;
    }
    marks.iter().any(|&mark| mark != NO_WARP && mark != own)
}

#[cold]
fn race(usage: Use, earlier: Use, offset: usize) -> Result<()> {
    fail!(
        LaunchFailed,
        "race: {usage} of shared byte {offset}, with no barrier after another warp's {earlier}"
    )
}
