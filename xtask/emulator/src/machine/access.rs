//! Finds the host memory behind a warp's addresses, and checks the access.

use super::shared::Use;
use super::warp::Warp;
use super::{Machine, Region, banks};
use crate::error::{Error, Result, Status, fail};
use crate::program::{Address, SHARED_START, window};
use crate::ptx::Space;
use crate::registers::{LANES, Lane, Mask, each_lane, lanes_of, mask_of};

/// For each lane, a host address at which the bytes that were asked for may be used. A lane that
/// takes no part has another lane's.
pub(super) type Pointers = [usize; LANES];

impl Machine<'_> {
    /// Checks an access of `bytes`, a power of two, by the lanes of a mask that is not empty.
    #[inline(always)]
    pub(super) fn locate(
        &mut self,
        warp: &mut Warp,
        address: &Address,
        bytes: usize,
        usage: Use,
        mask: Mask,
    ) -> Result<Pointers> {
        let addresses = generic_addresses(warp, address);
        check_alignment(warp, &addresses, bytes, mask)?;
        self.resolve(warp, address.space, &addresses, bytes, usage, mask)
    }

    /// Each turn of the loop deals with all the lanes that are in one region, and most need one.
    #[inline(always)]
    pub(super) fn resolve(
        &mut self,
        warp: &mut Warp,
        space: Option<Space>,
        addresses: &[u64; LANES],
        bytes: usize,
        usage: Use,
        mask: Mask,
    ) -> Result<Pointers> {
        let mut pointers = None;
        let mut remaining = mask;
        while remaining != 0 {
            let first = remaining.trailing_zeros() as usize;
            let region = self.region(warp, space, addresses[first], usage)?;
            let offsets = each_lane(|lane| addresses[lane].wrapping_sub(region.start));
            let starts = (region.bytes + 1).saturating_sub(bytes as u64);
            let inside = remaining & mask_of(|lane| offsets[lane] < starts);
            if inside & (1 << first) == 0 {
                return Err(out_of_bounds(
                    warp.thread(first),
                    addresses[first],
                    bytes,
                    usage,
                    region,
                ));
            }
            if region.start == window::SHARED + SHARED_START {
                self.shared.note(warp.number, &offsets, bytes, usage, inside)?;
                self.tally.bank_conflicts += banks::conflicts(&offsets, bytes, usage, inside);
            }
            let stride = if region.start == window::LOCAL { region.bytes as usize } else { 0 };
            let host = region.host.expose_provenance();
            let found =
                each_lane(|lane| (host + lane * stride).wrapping_add(offsets[lane] as usize));
            let others = pointers.unwrap_or([found[first]; LANES]);
            let choose =
                |lane: usize| if inside & (1 << lane) != 0 { found[lane] } else { others[lane] };
            pointers = Some(if inside == Mask::MAX { found } else { each_lane(choose) });
            remaining &= !inside;
        }
        Ok(pointers.expect("an access has a lane"))
    }

    /// For local memory, this is the first lane's.
    pub(super) fn region(
        &mut self,
        warp: &mut Warp,
        space: Option<Space>,
        address: u64,
        usage: Use,
    ) -> Result<Region> {
        let start = address - address % window::BYTES;
        let is_read = usage == Use::Read;
        let read_only = |bytes: &[u8]| Region {
            start,
            bytes: bytes.len() as u64,
            host: bytes.as_ptr().cast_mut(),
        };
        match (start, space) {
            (_, Some(Space::Shared)) | (window::SHARED, None) => Ok(self.shared.region()),
            (window::LOCAL, None | Some(Space::Local | Space::Parameter)) => {
                let bytes = self.program.local_bytes as u64;
                Ok(Region { start, bytes, host: warp.local.as_mut_ptr() })
            }
            (window::PARAMETERS, None | Some(Space::Parameter)) if is_read => {
                Ok(read_only(&self.launch.parameters))
            }
            (window::TABLES, None | Some(Space::Global | Space::Constant)) if is_read => {
                Ok(read_only(&self.program.tables))
            }
            (window::TABLES, _) => {
                fail!(NotSupported, "writing a module's variable is not modelled")
            }
            (_, None | Some(Space::Global)) => self.allocation(warp.position, address, usage),
            (_, Some(space)) => {
                fail!(IllegalAddress, "out of bounds: {usage} at {address:#x} in {space:?} memory")
            }
        }
    }

    fn allocation(&mut self, position: usize, address: u64, usage: Use) -> Result<Region> {
        let recent = &mut self.recent_regions[position];
        if recent.is_none_or(|region| address.wrapping_sub(region.start) >= region.bytes) {
            *recent = self.global.region(address, usage != Use::Read)?;
        }
        match *recent {
            Some(region) => Ok(region),
            None => {
                fail!(IllegalAddress, "out of bounds: {usage} at {address:#x}, in no allocation")
            }
        }
    }
}

#[inline(always)]
pub(super) fn generic_addresses(warp: &Warp, address: &Address) -> [u64; LANES] {
    let low = warp.registers.words(address.low);
    let high = warp.registers.words(address.high);
    if address.space == Some(Space::Shared) {
        let offset = address.offset as u32;
        each_lane(|lane| window::SHARED + u64::from(low[lane].wrapping_add(offset)))
    } else {
        each_lane(|lane| u64::from_words(low[lane], high[lane]).wrapping_add(address.offset))
    }
}

#[inline(always)]
pub(super) fn check_alignment(
    warp: &Warp,
    addresses: &[u64; LANES],
    bytes: usize,
    mask: Mask,
) -> Result<()> {
    let low_bits = bytes as u64 - 1;
    if addresses.iter().fold(0, |all, address| all | address) & low_bits == 0 {
        return Ok(());
    }
    match lanes_of(mask).find(|&lane| addresses[lane] & low_bits != 0) {
        Some(lane) => fail!(
            MisalignedAddress,
            "misaligned: thread {} uses {bytes} bytes at {:#x}",
            warp.thread(lane),
            addresses[lane]
        ),
        None => Ok(()),
    }
}

#[cold]
fn out_of_bounds(thread: usize, address: u64, bytes: usize, usage: Use, region: Region) -> Error {
    let memory = match region.start - region.start % window::BYTES {
        window::SHARED => "shared memory",
        window::LOCAL => "local memory",
        window::PARAMETERS => "parameters",
        window::TABLES => "the module's variables",
        _ => "an allocation",
    };
    let offset = address.wrapping_sub(region.start).cast_signed();
    let access = format!("{usage} of {bytes} bytes by thread {thread}");
    let place = format!("byte {offset} of {memory} of {} bytes", region.bytes);
    Error::new(Status::IllegalAddress, format!("out of bounds: {access}, at {place}"))
}
