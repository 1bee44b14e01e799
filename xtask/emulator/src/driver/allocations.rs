//! The devices' addresses.
//!
//! Each allocation has a slot of addresses that is far larger than any device, and slots are taken
//! in turn. So an overrun never lands in another allocation, nor a stale pointer in a newer one.

use std::collections::HashMap;

use super::backing::Backing;
use super::order::History;

const SLOT_BYTES: u64 = 1 << 38;
const SLOTS: u64 = 1 << 25;
/// The room before an allocation, so that an access just below it is blamed on it.
const MARGIN_BYTES: u64 = 1 << 36;

pub(crate) struct Allocation {
    pub bytes: u64,
    pub memory: Memory,
}

pub(crate) enum Memory {
    Device(DeviceMemory),
    /// Pinned memory, by its address on the host.
    Mapped(usize),
}

pub(crate) struct DeviceMemory {
    pub device: usize,
    pub is_from_pool: bool,
    /// It is empty when the emulator only counts.
    pub backing: Backing,
    pub history: History,
}

#[derive(Default)]
pub(crate) struct Allocations {
    by_slot: HashMap<u64, Allocation>,
    last_slot: u64,
}

impl Allocations {
    /// Gives its address.
    pub fn insert(&mut self, allocation: Allocation) -> u64 {
        loop {
            // Slot 0 has the null pointer, and the windows of a kernel's other memories.
            self.last_slot = self.last_slot % (SLOTS - 1) + 1;
            if !self.by_slot.contains_key(&self.last_slot) {
                self.by_slot.insert(self.last_slot, allocation);
                return self.last_slot * SLOT_BYTES + MARGIN_BYTES;
            }
        }
    }

    /// The allocation whose slot has the address, and where that allocation starts.
    pub fn near(&mut self, address: u64) -> Option<(u64, &mut Allocation)> {
        let slot = address / SLOT_BYTES;
        Some((slot * SLOT_BYTES + MARGIN_BYTES, self.by_slot.get_mut(&slot)?))
    }

    pub fn remove(&mut self, address: u64) {
        self.by_slot.remove(&(address / SLOT_BYTES));
    }
}
