//! Counts shared memory's bank conflicts.
//!
//! There are 32 banks of 4-byte words. A warp's access is served in phases of 128 bytes: the whole
//! warp for up to 4 bytes a lane, half of it for 8, and a quarter for 16. A phase takes as many
//! wavefronts as its busiest bank has different words. Lanes that want one word share it.

use super::shared::Use;
use crate::registers::{ALL_LANES, LANES, Mask, lanes_of};

const BANK_BYTES: usize = 4;
const PHASE_BYTES: usize = 128;

/// The wavefronts beyond one for each phase. Atomics are not counted.
#[inline(always)]
pub(super) fn conflicts(offsets: &[u64; LANES], bytes: usize, usage: Use, mask: Mask) -> u64 {
    if usage == Use::Atomic {
        return 0;
    }
    // An aligned access fills a group of banks, so it is enough to count by groups.
    let group_bytes = bytes.max(BANK_BYTES);
    let groups = PHASE_BYTES / group_bytes;
    let shift = group_bytes.trailing_zeros();
    let mut conflicts = 0;
    for first in (0..LANES).step_by(groups) {
        let phase = mask & (ALL_LANES >> (LANES - groups) << first);
        let mut groups_used = 0_u32;
        for lane in lanes_of(phase) {
            groups_used |= 1 << ((offsets[lane] % PHASE_BYTES as u64) >> shift);
        }
        if groups_used.count_ones() < phase.count_ones() {
            conflicts += wavefronts(offsets, shift, phase) - 1;
        }
    }
    conflicts
}

fn wavefronts(offsets: &[u64; LANES], shift: u32, phase: Mask) -> u64 {
    // For each group of banks, the lanes that were first to want each of its words.
    let mut askers: [Mask; LANES] = [0; LANES];
    for lane in lanes_of(phase) {
        let group = (offsets[lane] as usize % PHASE_BYTES) >> shift;
        let is_same_word = |other: usize| offsets[other] >> shift == offsets[lane] >> shift;
        if !lanes_of(askers[group]).any(is_same_word) {
            askers[group] |= 1 << lane;
        }
    }
    askers.iter().map(|lanes| lanes.count_ones()).max().unwrap_or(1).into()
}
