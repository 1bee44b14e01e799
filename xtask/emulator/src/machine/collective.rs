//! What the lanes of a warp do together, once they have all come.

use super::warp::Warp;
use super::{Machine, atomic, matrix};
use crate::error::{Result, fail};
use crate::program::{Collective, Shuffle, ShuffleMode, Vote};
use crate::registers::{
    ALL_LANES, LANES, Mask, Registers, Row, UNSET_WORD, each_lane, lanes_of, mask_of,
};

impl Machine<'_> {
    #[inline(always)]
    pub(super) fn collective(
        &mut self,
        warp: &mut Warp,
        members: Option<Row>,
        operation: &Collective,
        mask: Mask,
    ) -> Result<()> {
        let members = partners(&warp.registers, members, mask)?;
        let registers = &mut warp.registers;
        match *operation {
            Collective::Synchronise => {}
            Collective::Shuffle(ref shuffle) => exchange(registers, shuffle, &members, mask),
            Collective::Vote { kind, predicate, result } => {
                let ayes = registers.mask(predicate);
                let outcomes = each_lane(|lane| outcome(kind, ayes & members[lane], members[lane]));
                registers.set_words(result, &outcomes, mask);
            }
            Collective::Match { value, result } => {
                let values = registers.words(value);
                let alike = |lane: usize| mask_of(|other| values[other] == values[lane]);
                registers.set_words(result, &each_lane(|lane| alike(lane) & members[lane]), mask);
            }
            Collective::Reduce { combine, element, value, result } => {
                let values = *registers.words(value);
                let mut remaining = mask;
                while let Some(first) = lanes_of(remaining).next() {
                    let mut total = values[first].into();
                    for lane in lanes_of(members[first] & !(1 << first)) {
                        total = atomic::combine(combine, element, total, values[lane].into());
                    }
                    registers.set_words(result, &[total as u32; LANES], members[first]);
                    remaining &= !members[first];
                }
            }
            Collective::LoadMatrices { ref address, is_transposed, ref results } => {
                self.load_matrices(warp, address, is_transposed, results)?;
            }
            Collective::MultiplyMatrices(ref product) => {
                matrix::multiply(registers, product);
                self.tally.matrix_products += 1;
            }
        }
        Ok(())
    }
}

/// For each lane that is here, those that it works with.
#[inline(always)]
fn partners(registers: &Registers, members: Option<Row>, mask: Mask) -> Result<[Mask; LANES]> {
    let Some(row) = members else {
        if mask != ALL_LANES {
            fail!(LaunchFailed, "the warp has diverged: lanes {:#010x} have ended", !mask);
        }
        return Ok([ALL_LANES; LANES]);
    };
    let members = registers.words(row);
    let strangers = mask & mask_of(|lane| members[lane] & (1 << lane) == 0);
    if strangers != 0 {
        fail!(LaunchFailed, "lanes {strangers:#010x} are not in their own mask of members");
    }
    Ok(each_lane(|lane| members[lane] & mask))
}

/// What comes from a lane that takes no part is undefined on a card, and NaN here.
#[inline(always)]
fn exchange(registers: &mut Registers, shuffle: &Shuffle, members: &[Mask; LANES], mask: Mask) {
    let distances = registers.words(shuffle.distance);
    let bounds = registers.words(shuffle.bounds);
    let sources =
        each_lane(|lane| source(shuffle.mode, lane as i32, distances[lane], bounds[lane]));
    let values = registers.words(shuffle.value);
    let received = each_lane(|lane| {
        let source = sources[lane].map_or(lane, |source| source as usize % LANES);
        if members[lane] & (1 << source) != 0 { values[source] } else { UNSET_WORD }
    });
    registers.set_words(shuffle.result, &received, mask);
    if let Some(row) = shuffle.is_in_range {
        registers.set_words(row, &each_lane(|lane| sources[lane].is_some().into()), mask);
    }
}

/// The lane that a shuffle reads, if that is within the reader's segment.
#[inline(always)]
fn source(mode: ShuffleMode, lane: i32, distance: u32, bounds: u32) -> Option<i32> {
    let distance = (distance & 31) as i32;
    let segment_mask = (bounds >> 8 & 31) as i32;
    let segment_start = lane & segment_mask;
    let limit = segment_start | ((bounds & 31) as i32 & !segment_mask);
    let source = match mode {
        ShuffleMode::Up => return (lane - distance >= limit).then_some(lane - distance),
        ShuffleMode::Down => lane + distance,
        ShuffleMode::Butterfly => lane ^ distance,
        ShuffleMode::Index => segment_start | (distance & !segment_mask),
    };
    (source <= limit).then_some(source)
}

#[inline(always)]
fn outcome(kind: Vote, ayes: Mask, voters: Mask) -> u32 {
    match kind {
        Vote::All => (ayes == voters).into(),
        Vote::Any => (ayes != 0).into(),
        Vote::Uniform => (ayes == 0 || ayes == voters).into(),
        Vote::Ballot => ayes,
        Vote::Count => ayes.count_ones(),
    }
}
