//! Loads and stores.
//!
//! Most often a warp's lanes all read one place, or use neighbouring places in turn. Those cases
//! need one check of bounds, and no pointer for each lane.

use super::Machine;
use super::shared::Use;
use super::warp::Warp;
use crate::error::Result;
use crate::program::{Address, Transfer, window};
use crate::ptx::Space;
use crate::registers::{ALL_LANES, LANES, Lane, Mask, each_lane, lanes_of};

impl Machine<'_> {
    #[inline(always)]
    pub(super) fn load(&mut self, warp: &mut Warp, transfer: &Transfer, mask: Mask) -> Result<()> {
        let address = &transfer.address;
        let bytes = transfer.bytes();
        if let Some(start) = self.locate_run(warp, address, bytes, 0, Use::Read, mask)? {
            for (index, &row) in transfer.rows.iter().enumerate() {
                // SAFETY: the start is good for one lane's bytes.
                let words = unsafe { read_elements(|_| (start, index), transfer.element_bytes) };
                warp.registers.set_words(row, &words, mask);
            }
            return Ok(());
        }
        if let [row] = *transfer.rows
            && let Some(start) = self.locate_run(warp, address, bytes, bytes, Use::Read, mask)?
        {
            // SAFETY: the start is good for every lane's element.
            let words = unsafe { read_elements(|lane| (start, lane), bytes) };
            warp.registers.set_words(row, &words, mask);
            return Ok(());
        }
        let pointers = self.locate(warp, address, bytes, Use::Read, mask)?;
        for (index, &row) in transfer.rows.iter().enumerate() {
            // SAFETY: each pointer is good for all the rows' elements.
            let words =
                unsafe { read_elements(|lane| (pointers[lane], index), transfer.element_bytes) };
            warp.registers.set_words(row, &words, mask);
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn store(&mut self, warp: &mut Warp, transfer: &Transfer, mask: Mask) -> Result<()> {
        let address = &transfer.address;
        let bytes = transfer.bytes();
        if let [row] = *transfer.rows
            && let Some(start) = self.locate_run(warp, address, bytes, bytes, Use::Write, mask)?
        {
            let words = warp.registers.words(row);
            // SAFETY: the start is good for every lane's element.
            unsafe { write_elements(|lane| (start, lane), bytes, words, 0..LANES) };
            return Ok(());
        }
        let pointers = self.locate(warp, address, bytes, Use::Write, mask)?;
        for (index, &row) in transfer.rows.iter().enumerate() {
            let place = |lane: usize| (pointers[lane], index);
            let words = warp.registers.words(row);
            // SAFETY: each pointer is good for all the rows' elements.
            unsafe { write_elements(place, transfer.element_bytes, words, lanes_of(mask)) };
        }
        Ok(())
    }

    /// The host address of lane 0's bytes, if each lane's are `step` bytes after those of the lane
    /// before, and there is nothing wrong with the access. Otherwise [`Self::locate`] must decide.
    #[inline(always)]
    fn locate_run(
        &mut self,
        warp: &mut Warp,
        address: &Address,
        bytes: usize,
        step: usize,
        usage: Use,
        mask: Mask,
    ) -> Result<Option<usize>> {
        if address.space == Some(Space::Shared) || (step > 0 && mask != ALL_LANES) {
            return Ok(None);
        }
        let low = warp.registers.words(address.low);
        let high = warp.registers.words(address.high);
        let mut differences = 0;
        for lane in 0..LANES {
            let expected = low[0].wrapping_add((lane * step) as u32);
            differences |= (low[lane] ^ expected) | (high[lane] ^ high[0]);
        }
        let span = (LANES - 1) * step + bytes;
        if differences != 0 || low[0].checked_add(span as u32).is_none() {
            return Ok(None);
        }
        let first = u64::from_words(low[0], high[0]).wrapping_add(address.offset);
        if first < window::PARAMETERS || first & (bytes as u64 - 1) != 0 {
            return Ok(None);
        }
        let region = self.region(warp, address.space, first, usage)?;
        let offset = first.wrapping_sub(region.start);
        let is_inside = offset.saturating_add(span as u64) <= region.bytes;
        Ok(is_inside.then(|| region.host.expose_provenance() + offset as usize))
    }
}

/// # Safety
///
/// Each lane's place is a pointer and an index, and that element must be good to read.
#[inline(always)]
unsafe fn read_elements(place: impl Fn(usize) -> (usize, usize), bytes: usize) -> [u32; LANES] {
    // SAFETY: the caller's promise.
    unsafe {
        match bytes {
            1 => each_lane(|lane| read::<u8>(place(lane)).into()),
            2 => each_lane(|lane| read::<u16>(place(lane)).into()),
            _ => each_lane(|lane| read(place(lane))),
        }
    }
}

/// # Safety
///
/// Each lane's place is a pointer and an index, and that element must be good to write.
#[inline(always)]
unsafe fn write_elements(
    place: impl Fn(usize) -> (usize, usize),
    bytes: usize,
    words: &[u32; LANES],
    lanes: impl Iterator<Item = usize>,
) {
    // SAFETY: the caller's promise.
    unsafe {
        match bytes {
            1 => lanes.for_each(|lane| write(place(lane), words[lane] as u8)),
            2 => lanes.for_each(|lane| write(place(lane), words[lane] as u16)),
            _ => lanes.for_each(|lane| write(place(lane), words[lane])),
        }
    }
}

/// # Safety
///
/// The pointer must be good for the element of that index.
#[inline(always)]
pub(super) unsafe fn read<T>((pointer, index): (usize, usize)) -> T {
    // SAFETY: the caller's promise.
    unsafe { std::ptr::with_exposed_provenance::<T>(pointer).add(index).read_unaligned() }
}

/// # Safety
///
/// The pointer must be good for the element of that index.
#[inline(always)]
unsafe fn write<T>((pointer, index): (usize, usize), value: T) {
    // SAFETY: the caller's promise.
    unsafe { std::ptr::with_exposed_provenance_mut::<T>(pointer).add(index).write_unaligned(value) }
}
