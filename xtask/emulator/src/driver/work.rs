//! One piece of work on a stream: a kernel, a product, a copy, an allocation. It reaches memory
//! only through here, so that its order is checked against just the allocations that it touches.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::Driver;
use super::allocations::{Allocation, DeviceMemory, Memory};
use super::backing::Backing;
use super::order::{History, Stamp, StreamId, Use};
use crate::counts::{self, Count};
use crate::error::{Error, Result, Status, fail};
use crate::machine::{GlobalMemory, Region};
use crate::settings::SETTINGS;

pub(crate) struct Work<'a> {
    pub driver: &'a mut Driver,
    pub device: usize,
    usage: Use,
    /// The mapped host memory that it has touched, by its address on the host.
    views: HashMap<usize, View>,
}

/// Work uses a copy of mapped memory. What it has changed there reaches the host later.
struct View {
    before: Vec<u8>,
    now: Vec<u8>,
}

impl<'a> Work<'a> {
    pub fn begin(driver: &'a mut Driver, stream: StreamId, name: &str) -> Self {
        let usage = Use { stamp: driver.streams.advance(stream), name: name.into() };
        Self { device: driver.streams.device(stream), driver, usage, views: HashMap::new() }
    }

    pub fn stamp(&self) -> Stamp {
        self.usage.stamp
    }

    pub fn allocate(&mut self, bytes: usize, is_from_pool: bool) -> Result<u64> {
        let pool = &mut self.driver.devices[self.device].pool;
        pool.allocate(bytes as u64, is_from_pool)?;
        let backing = Backing::new(if SETTINGS.only_counts() { 0 } else { bytes })
            .inspect_err(|_| pool.free(bytes as u64, is_from_pool))?;
        counts::add(Count::AllocatedBytes, bytes as u64);
        let history = History::new(self.usage.clone());
        let memory = DeviceMemory { device: self.device, is_from_pool, backing, history };
        let allocation = Allocation { bytes: bytes as u64, memory: Memory::Device(memory) };
        Ok(self.driver.allocations.insert(allocation))
    }

    pub fn free(&mut self, address: u64) -> Result<()> {
        let Driver { allocations, devices, streams, .. } = &mut *self.driver;
        match allocations.near(address) {
            Some((start, Allocation { bytes, memory: Memory::Device(memory) }))
                if start == address =>
            {
                memory.history.add(&self.usage, true, streams)?;
                devices[memory.device].pool.free(*bytes, memory.is_from_pool);
            }
            _ => fail!(InvalidValue, "{address:#x} is not the start of an allocation"),
        }
        allocations.remove(address);
        Ok(())
    }

    /// The bytes to read. When the emulator only counts, there are none.
    pub fn read(&mut self, address: u64, bytes: usize) -> Result<&[u8]> {
        Ok(self.bytes(address, bytes, false)?)
    }

    /// The bytes to write. When the emulator only counts, there are none.
    pub fn write(&mut self, address: u64, bytes: usize) -> Result<&mut [u8]> {
        self.bytes(address, bytes, true)
    }

    fn bytes(&mut self, address: u64, bytes: usize, is_write: bool) -> Result<&mut [u8]> {
        let Some(region) = self.region(address, is_write)? else {
            fail!(InvalidValue, "out of bounds: {address:#x} is in no allocation");
        };
        let offset = address.wrapping_sub(region.start);
        if offset.saturating_add(bytes as u64) > region.bytes {
            let place = format!("byte {} of an allocation of {}", offset as i64, region.bytes);
            fail!(InvalidValue, "out of bounds: {bytes} bytes from {place}");
        }
        if SETTINGS.only_counts() {
            return Ok(&mut []);
        }
        // SAFETY: the bytes are within the region, and `self` is borrowed for as long as they are.
        Ok(unsafe { std::slice::from_raw_parts_mut(region.host.add(offset as usize), bytes) })
    }

    pub fn fill(&mut self, address: u64, bytes: usize, value: u8) -> Result<()> {
        self.write(address, bytes)?;
        if let Some((_, allocation)) = self.driver.allocations.near(address)
            && let Memory::Device(memory) = &mut allocation.memory
            && memory.backing.is_large()
            && allocation.bytes == bytes as u64
            && value == 0
        {
            // New pages are zeros, and cost nothing until they are touched.
            memory.backing = Backing::new(bytes)?;
        } else {
            self.write(address, bytes)?.fill(value);
        }
        Ok(())
    }

    /// As on a card, the call that gave the work succeeds, and every later one fails. Only unordered
    /// streams fail the call itself and leave the context sound, since a card would not notice them.
    pub fn fault(&mut self, error: Error) -> Result<()> {
        if error.status == Status::IllegalState {
            return Err(error);
        }
        let fault = error.at(&self.usage.name);
        eprintln!("emulator: {fault}");
        self.driver.devices[self.device].fault = Some(fault);
        Ok(())
    }
}

// SAFETY: the driver is borrowed, and a view's bytes never move.
unsafe impl GlobalMemory for Work<'_> {
    fn region(&mut self, address: u64, is_write: bool) -> Result<Option<Region>> {
        let Driver { allocations, pinned, streams, .. } = &mut *self.driver;
        let Some((start, allocation)) = allocations.near(address) else {
            return Ok(None);
        };
        let host = match &mut allocation.memory {
            Memory::Device(memory) if memory.device != self.device => {
                fail!(IllegalAddress, "{address:#x} is on device {}", memory.device);
            }
            Memory::Device(memory) => {
                memory.history.add(&self.usage, is_write, streams)?;
                memory.backing.start()
            }
            Memory::Mapped(host_address) => match self.views.entry(*host_address) {
                Entry::Occupied(view) => view.into_mut().now.as_mut_ptr(),
                Entry::Vacant(place) => {
                    let Some((buffer, _)) = pinned.find(*host_address, 0)? else {
                        return Ok(None);
                    };
                    let before = buffer.read(0, buffer.bytes);
                    place.insert(View { now: before.clone(), before }).now.as_mut_ptr()
                }
            },
        };
        Ok(Some(Region { start, bytes: allocation.bytes, host }))
    }
}

impl Drop for Work<'_> {
    fn drop(&mut self) {
        for (&host_address, view) in &self.views {
            let Ok(Some((buffer, _))) = self.driver.pinned.find(host_address, 0) else {
                continue;
            };
            for (offset, (&before, &now)) in view.before.iter().zip(&view.now).enumerate() {
                if before != now {
                    buffer.write_late(self.usage.stamp, offset, vec![now]);
                }
            }
        }
    }
}
