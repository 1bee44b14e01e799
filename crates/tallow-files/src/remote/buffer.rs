//! The memory of long pieces, used again and again.
//!
//! Left to the allocator, pieces of almost equal lengths fragment its heaps to twice their size,
//! and every new page is a fault.

use std::ops::{Deref, DerefMut};
use std::sync::Mutex;

use memmap2::MmapMut;

use super::fault::Fault;
use super::lock::lock;
use crate::large_page::LARGE_PAGE_BYTES;

/// Shorter buffers are left to the allocator, which does well with them.
const LEAST_BYTES: usize = 128 << 10;

pub(super) struct Buffers {
    spare: Mutex<Vec<Room>>,
    most_spare_bytes: u64,
}

/// An anonymous map. Only its first `used_bytes` have ever been written, so only they take memory.
struct Room {
    map: MmapMut,
    used_bytes: usize,
}

impl Buffers {
    pub(super) fn new(most_spare_bytes: u64) -> Self {
        Self { spare: Mutex::default(), most_spare_bytes }
    }

    /// The buffer is not zeroed: it may hold the bytes of an earlier piece.
    pub(super) fn take(&'static self, length: usize) -> Result<Buffer, Fault> {
        if length < LEAST_BYTES {
            return Ok(Buffer { short: vec![0; length], long: None, length, home: self });
        }
        let mut room = match self.spare_for(length) {
            Some(room) => room,
            None => Room::new(length)?,
        };
        room.used_bytes = room.used_bytes.max(length);
        Ok(Buffer { short: Vec::new(), long: Some(room), length, home: self })
    }

    fn spare_for(&self, length: usize) -> Option<Room> {
        let mut spare = lock(&self.spare);
        let fits = |room: &Room| length <= room.map.len() && room.used_bytes < 2 * length;
        let Some(index) = spare.iter().rposition(fits) else {
            // Each miss frees a buffer, so that sizes which are no longer wanted do not pile up.
            spare.pop();
            return None;
        };
        Some(spare.swap_remove(index))
    }

    fn give_back(&self, room: Room) {
        // In a forked process the lock may be held for ever.
        let Ok(mut spare) = self.spare.try_lock() else { return };
        let spare_bytes: usize = spare.iter().chain([&room]).map(|room| room.used_bytes).sum();
        if spare_bytes as u64 <= self.most_spare_bytes {
            spare.push(room);
        }
    }
}

impl Room {
    /// The map is rounded up to whole large pages, so that the system aligns it to them. Large
    /// pages are asked for only where `length` fills them. They spare a page-table walk for each
    /// shuffled row.
    fn new(length: usize) -> Result<Self, Fault> {
        let map = MmapMut::map_anon(length.next_multiple_of(LARGE_PAGE_BYTES));
        let map = map.map_err(|cause| Fault::lasting(cause.kind(), cause))?;
        #[cfg(target_os = "linux")]
        {
            let filled = length - length % LARGE_PAGE_BYTES;
            let _ = map.advise(memmap2::Advice::NoHugePage);
            let _ = map.advise_range(memmap2::Advice::HugePage, 0, filled);
            // One call costs less than a fault for each page.
            let _ = map.advise_range(memmap2::Advice::PopulateWrite, 0, length);
        }
        Ok(Self { map, used_bytes: 0 })
    }
}

pub(super) struct Buffer {
    short: Vec<u8>,
    long: Option<Room>,
    length: usize,
    home: &'static Buffers,
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.long.as_ref().map_or(&self.short, |room| &room.map[..self.length])
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.long.as_mut().map_or(&mut self.short, |room| &mut room.map[..self.length])
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(room) = self.long.take() {
            self.home.give_back(room);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_is_used_again_and_the_spare_ones_keep_their_limit() {
        let buffers: &Buffers = Box::leak(Buffers::new(3 << 20).into());
        buffers.take(1_000_000).unwrap()[7] = 1;
        let second = buffers.take(1_020_000).unwrap();
        assert_eq!((second[7], second.len()), (1, 1_020_000));

        drop(Vec::from_iter((0..10).map(|_| buffers.take(1 << 20))));
        assert_eq!(lock(&buffers.spare).len(), 3);
    }
}
