//! Takes a few genes' values from a line, and decodes no others.
//!
//! Wherever a line is unusual it gives up, and the [decoder](super::decoder) has the last word.

use tallow_files::{NumberKind, Upcoming};

use super::Line;
use super::decoder::{Numbers, Stored, fits_f32};

/// A `u16` indexes a table this long without a check.
const TABLE: usize = 1 << 16;
const UNWANTED: u32 = u32::MAX;
/// Up to here, whole numbers add up without rounding.
const EXACT_SUM: f32 = 16_777_216.0;

pub(crate) struct Picker {
    columns: Vec<u32>,
    /// Each of the matrix's columns among those.
    places: Vec<u32>,
    /// 1 for a column that is wanted, or that does not exist. Small enough to stay in the cache.
    is_notable: Box<[u8; TABLE]>,
    needs_total: bool,
    /// Of the current line, and kept for their capacity.
    masks: Vec<u64>,
    found: Vec<u32>,
    bytes: Vec<u8>,
    values: Vec<f32>,
}

impl Picker {
    /// `columns` are distinct, and below `width`.
    pub(crate) fn new(columns: Vec<u32>, width: usize, needs_total: bool) -> Self {
        let mut places = vec![UNWANTED; width];
        let mut is_notable = vec![0; width.min(TABLE)];
        is_notable.resize(TABLE, 1);
        for (&column, place) in columns.iter().zip(0..) {
            places[column as usize] = place;
            is_notable[column as usize % TABLE] = 1;
        }
        Self {
            columns,
            places,
            is_notable: is_notable.try_into().expect("it has that length"),
            needs_total,
            masks: Vec::new(),
            found: Vec::new(),
            bytes: Vec::new(),
            values: Vec::new(),
        }
    }

    pub(crate) fn columns(&self) -> &[u32] {
        &self.columns
    }

    pub(super) fn needs_total(&self) -> bool {
        self.needs_total
    }

    /// Fills `row`, and gives the cell's total, or 0 if that is not needed.
    pub(super) fn pick_decoded(&self, line: Line<'_>, row: &mut [f32]) -> f32 {
        row.fill(0.0);
        for (column, value) in line.entries() {
            if let Some(wanted) = row.get_mut(self.places[column as usize] as usize) {
                *wanted = value;
            }
        }
        if self.needs_total { line.total() } else { 0.0 }
    }

    /// The same for a line as it is stored, if it can, into a row of zeros.
    pub(super) fn pick(
        &mut self,
        line: Stored<'_>,
        may_repeat: bool,
        row: &mut [f32],
    ) -> Option<f32> {
        let total = if self.needs_total { self.total(line, may_repeat)? } else { 0.0 };
        let Some(indices) = line.indices else {
            gather(line.values, &self.columns, &mut self.bytes, &mut self.values);
            // Adding zero turns −0 into the 0 that the decoder leaves.
            row.iter_mut().zip(&self.values).for_each(|(wanted, value)| *wanted = value + 0.0);
            return Some(total);
        };
        self.find(indices, line.upcoming)?;
        gather(line.values, &self.found, &mut self.bytes, &mut self.values);
        let Numbers(index_type, index_bytes) = indices;
        for entry in &mut self.found {
            let column = low_bits(&index_bytes[*entry as usize * index_type.bytes()..]);
            *entry = *self.places.get(column)?;
        }
        for (&place, value) in self.found.iter().zip(&self.values) {
            *row.get_mut(place as usize)? = value + 0.0;
        }
        // A repeat has overwritten a value.
        let nonzero =
            |values: &[f32]| values.iter().map(|&value| u32::from(value != 0.0)).sum::<u32>();
        (!may_repeat || nonzero(row) == nonzero(&self.values)).then_some(total)
    }

    /// Repeats add up before they are rounded, which only small whole numbers are sure not to notice.
    fn total(&mut self, line: Stored<'_>, may_repeat: bool) -> Option<f32> {
        let Numbers(kind, bytes) = line.values;
        self.values.clear();
        kind.append_f32(bytes, &mut self.values);
        let all = Line { indices: &[], values: &self.values };
        let total = Some(all.total()).filter(|total| total.is_finite())?;
        let is_exact = !may_repeat
            || line.indices.is_none()
            || (fits_f32(kind) && total < EXACT_SUM && all.is_counts());
        is_exact.then_some(total)
    }

    /// Lists the notable entries. `None` unless every index is a little-endian integer below 2¹⁶.
    fn find(
        &mut self,
        Numbers(kind, bytes): Numbers<'_>,
        upcoming: [Upcoming<'_>; 2],
    ) -> Option<()> {
        let fits = match (kind.kind(), kind.bytes()) {
            _ if kind.is_big_endian() => false,
            (NumberKind::Unsigned, 2) => self.mark::<2>(bytes, upcoming),
            (NumberKind::Float, _) => false,
            (_, 4) => self.mark::<4>(bytes, upcoming),
            (_, 8) => self.mark::<8>(bytes, upcoming),
            _ => false,
        };
        self.found.clear();
        for (first, mut mask) in (0..).step_by(64).zip(self.masks.iter().copied()) {
            let end = self.found.len() + mask.count_ones() as usize;
            // Eight at a time, and too many, so that the count is seldom mispredicted.
            while self.found.len() < end {
                self.found.extend((0..8).map(|_| {
                    let lowest = first + mask.trailing_zeros();
                    mask &= mask.wrapping_sub(1);
                    lowest
                }));
            }
            self.found.truncate(end);
        }
        fits.then_some(())
    }

    /// A bit for each entry. Nothing is stored at a place that depends on the data, since later
    /// loads may have to wait for such a store.
    fn mark<const N: usize>(
        &mut self,
        bytes: &[u8],
        [mut next_indices, mut next_values]: [Upcoming<'_>; 2],
    ) -> bool {
        let is_notable = &*self.is_notable;
        let bit = |mask: u64, index: &[u8; N]| 2 * mask + u64::from(is_notable[low_bits(index)]);
        let (blocks, rest) = bytes.as_chunks::<N>().0.as_chunks::<64>();
        let mask_of = |block: &[[u8; N]; 64]| {
            next_indices.fetch(N);
            next_values.fetch(if N == 2 { 1 } else { 4 });
            let eights =
                block.as_chunks::<8>().0.iter().map(|eight| eight.iter().rev().fold(0, bit));
            eights.rev().fold(0, |mask, eight| mask << 8 | eight)
        };
        self.masks.clear();
        self.masks.extend(blocks.iter().map(mask_of));
        self.masks.push(rest.iter().rev().fold(0, bit));
        let high_bytes = |index: &[u8; N]| match *index.as_slice() {
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]) >> 16,
            [_, _, a, b, c, d, e, f] => {
                u32::from_le_bytes([a, b, c, d]) | u32::from_le_bytes([c, d, e, f])
            }
            _ => 0,
        };
        bytes.as_chunks().0.iter().fold(0, |any, index| any | high_bytes(index)) == 0
    }
}

#[inline(always)]
fn low_bits(index: &[u8]) -> usize {
    index.first_chunk().map_or(0, |&bytes| u16::from_le_bytes(bytes).into())
}

/// The numbers at some places, by way of their bytes.
fn gather(
    Numbers(kind, all): Numbers<'_>,
    places: &[u32],
    bytes: &mut Vec<u8>,
    values: &mut Vec<f32>,
) {
    fn copy<const N: usize>(all: &[u8], places: &[u32], into: &mut [u8]) {
        let all = all.as_chunks::<N>().0;
        into.as_chunks_mut()
            .0
            .iter_mut()
            .zip(places)
            .for_each(|(to, &place)| *to = all[place as usize]);
    }
    bytes.resize(places.len() * kind.bytes(), 0);
    match kind.bytes() {
        1 => copy::<1>(all, places, bytes),
        2 => copy::<2>(all, places, bytes),
        4 => copy::<4>(all, places, bytes),
        _ => copy::<8>(all, places, bytes),
    }
    values.clear();
    kind.append_f32(bytes, values);
}
