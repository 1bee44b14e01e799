//! Pinned host memory. What the device writes there arrives as late as it may: when the host next
//! learns that the work is done.

use std::collections::BTreeMap;

use super::backing::Backing;
use super::order::{Clock, Stamp};
use crate::error::{Result, fail};

pub(crate) struct Buffer {
    backing: Backing,
    pub bytes: usize,
    pub device_address: Option<u64>,
    /// Oldest first.
    late_writes: Vec<LateWrite>,
}

struct LateWrite {
    stamp: Stamp,
    offset: usize,
    data: Vec<u8>,
}

/// The buffers, by their addresses on the host.
#[derive(Default)]
pub(crate) struct PinnedMemory(BTreeMap<usize, Buffer>);

impl PinnedMemory {
    pub fn allocate(&mut self, bytes: usize) -> Result<*mut u8> {
        let backing = Backing::new(bytes)?;
        let start = backing.start();
        let buffer = Buffer { backing, bytes, device_address: None, late_writes: Vec::new() };
        self.0.insert(start.addr(), buffer);
        Ok(start)
    }

    pub fn free(&mut self, address: usize) -> Result<Buffer> {
        match self.0.remove(&address) {
            Some(buffer) => Ok(buffer),
            None => fail!(InvalidValue, "{address:#x} is not the start of pinned memory"),
        }
    }

    /// The buffer that holds these bytes and their offset in it, or nothing if they are pageable.
    pub fn find(&mut self, address: usize, bytes: usize) -> Result<Option<(&mut Buffer, usize)>> {
        let Some((start, buffer)) = self.0.range_mut(..=address).next_back() else {
            return Ok(None);
        };
        let offset = address - start;
        if offset >= buffer.bytes {
            return Ok(None);
        }
        if bytes > buffer.bytes - offset {
            fail!(InvalidValue, "out of bounds: {bytes} bytes run past the end of pinned memory");
        }
        Ok(Some((buffer, offset)))
    }

    pub fn land(&mut self, host: &Clock) {
        for buffer in self.0.values_mut() {
            for write in buffer.late_writes.extract_if(.., |write| host.covers(write.stamp)) {
                let target = buffer.backing.start().wrapping_add(write.offset);
                // SAFETY: a late write lies within its buffer.
                unsafe { target.copy_from(write.data.as_ptr(), write.data.len()) };
            }
        }
    }
}

impl Buffer {
    /// A part of the buffer as the device sees it, with its own writes.
    pub fn read(&self, offset: usize, bytes: usize) -> Vec<u8> {
        assert!(offset + bytes <= self.bytes);
        // SAFETY: the part lies within the buffer.
        let part = unsafe { std::slice::from_raw_parts(self.backing.start().add(offset), bytes) };
        let mut view = part.to_vec();
        for write in &self.late_writes {
            for (position, &byte) in (write.offset..).zip(&write.data) {
                if let Some(seen) = view.get_mut(position.wrapping_sub(offset)) {
                    *seen = byte;
                }
            }
        }
        view
    }

    pub fn write_late(&mut self, stamp: Stamp, offset: usize, data: Vec<u8>) {
        assert!(offset + data.len() <= self.bytes);
        self.late_writes.push(LateWrite { stamp, offset, data });
    }
}
