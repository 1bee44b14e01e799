//! `cp.async`. A copy lands as late as it may, and until then its place holds NaN.

use super::Machine;
use super::access::{check_alignment, generic_addresses};
use super::shared::Use;
use super::warp::Warp;
use crate::error::{Result, fail};
use crate::program::{AsyncCopy, SHARED_START, window};
use crate::registers::{LANES, Mask, UNSET_BYTE, each_lane, lanes_of, mask_of};

const MAX_BYTES: usize = 16;

/// A warp's copies that are under way, oldest first.
#[derive(Clone, Default)]
pub(super) struct Copies {
    pending: Vec<Pending>,
    /// How many groups each lane has committed.
    committed: [u32; LANES],
}

/// What one instruction started.
#[derive(Clone)]
struct Pending {
    lanes: Mask,
    groups: [u32; LANES],
    offsets: [u64; LANES],
    bytes: usize,
    data: [[u8; MAX_BYTES]; LANES],
}

impl Copies {
    pub fn clear(&mut self) {
        self.pending.clear();
        self.committed = [0; LANES];
    }

    pub fn commit(&mut self, mask: Mask) {
        for lane in lanes_of(mask) {
            self.committed[lane] += 1;
        }
    }
}

impl Machine<'_> {
    pub(super) fn start_copy(
        &mut self,
        warp: &mut Warp,
        copy: &AsyncCopy,
        mask: Mask,
    ) -> Result<()> {
        let data = self.read_sources(warp, copy, mask)?;
        self.locate(warp, &copy.to, copy.bytes, Use::Write, mask)?;
        let addresses = generic_addresses(warp, &copy.to);
        let offsets = each_lane(|lane| addresses[lane].wrapping_sub(window::SHARED + SHARED_START));
        for lane in lanes_of(mask) {
            self.shared.write(offsets[lane], &[UNSET_BYTE; MAX_BYTES][..copy.bytes]);
        }
        let groups = warp.copies.committed;
        warp.copies.pending.push(Pending { lanes: mask, groups, offsets, bytes: copy.bytes, data });
        Ok(())
    }

    /// Only the bytes that are read need be within an allocation.
    fn read_sources(
        &mut self,
        warp: &mut Warp,
        copy: &AsyncCopy,
        mask: Mask,
    ) -> Result<[[u8; MAX_BYTES]; LANES]> {
        let lengths = *warp.registers.words(copy.source_bytes);
        let addresses = generic_addresses(warp, &copy.from);
        let mut remaining = mask & mask_of(|lane| lengths[lane] != 0);
        check_alignment(warp, &addresses, copy.bytes, remaining)?;
        let mut data = [[0; MAX_BYTES]; LANES];
        while let Some(first) = lanes_of(remaining).next() {
            let length = lengths[first] as usize;
            if length > copy.bytes {
                fail!(LaunchFailed, "cp.async reads {length} bytes for a copy of {}", copy.bytes);
            }
            let lanes = remaining & mask_of(|lane| lengths[lane] == lengths[first]);
            let pointers =
                self.resolve(warp, copy.from.space, &addresses, length, Use::Read, lanes)?;
            for lane in lanes_of(lanes) {
                let pointer = std::ptr::with_exposed_provenance::<u8>(pointers[lane]);
                // SAFETY: the pointer is good for that many bytes.
                let source = unsafe { std::slice::from_raw_parts(pointer, length) };
                data[lane][..length].copy_from_slice(source);
            }
            remaining &= !lanes;
        }
        Ok(data)
    }

    pub(super) fn land_copies(
        &mut self,
        warp: &mut Warp,
        groups_left: u32,
        mask: Mask,
    ) -> Result<()> {
        let Copies { pending, committed } = &mut warp.copies;
        for copy in pending.iter_mut() {
            let is_due = mask_of(|lane| committed[lane] - copy.groups[lane] > groups_left);
            let landing = copy.lanes & mask & is_due;
            self.shared.note(warp.number, &copy.offsets, copy.bytes, Use::Write, landing)?;
            for lane in lanes_of(landing) {
                self.shared.write(copy.offsets[lane], &copy.data[lane][..copy.bytes]);
            }
            copy.lanes &= !landing;
        }
        pending.retain(|copy| copy.lanes != 0);
        Ok(())
    }
}
