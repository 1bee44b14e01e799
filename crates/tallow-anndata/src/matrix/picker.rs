//! Takes a few genes' values from a line, and decodes no others.
//!
//! This is the fast way. Where a line is unusual it gives up, and the caller then has the
//! [decoder](super::decoder) decode the whole line.

use tallow_files::{NumberKind, Upcoming};

use super::Line;
use super::decoder::{Numbers, Stored, fits_f32};

/// A `u16` indexes a table this long without a check.
const TABLE: usize = 1 << 16;
const UNWANTED: u32 = u32::MAX;
/// Up to here, whole numbers add up without rounding.
const EXACT_SUM: f32 = 16_777_216.0;

/// Takes the same columns from many lines.
pub struct Picker {
    columns: Vec<u32>,
    /// For each of the matrix's columns, its position in `columns`, or `UNWANTED`.
    position_of_column: Vec<u32>,
    /// 1 for a *notable* column: one that is wanted, or that is out of range and so must be
    /// reported. The table is small enough to stay in the cache.
    is_notable: Box<[u8; TABLE]>,
    needs_total: bool,
    // Buffers for the current line, which are kept to reuse their memory.
    masks: Vec<u64>,
    found: Vec<u32>,
    bytes: Vec<u8>,
    values: Vec<f32>,
}

impl Picker {
    /// `columns` must be distinct, and below `width`. With `needs_total`, each line is also summed.
    pub fn new(columns: Vec<u32>, width: usize, needs_total: bool) -> Self {
        let mut position_of_column = vec![UNWANTED; width];
        let mut is_notable = vec![0; width.min(TABLE)];
        is_notable.resize(TABLE, 1);
        for (&column, position) in columns.iter().zip(0..) {
            position_of_column[column as usize] = position;
            is_notable[column as usize % TABLE] = 1;
        }
        Self {
            columns,
            position_of_column,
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

    /// Fills `row` from a decoded line. Gives the cell's total, or 0 if that is not needed.
    pub(super) fn pick_decoded(&self, line: Line<'_>, row: &mut [f32]) -> f32 {
        row.fill(0.0);
        for (column, value) in line.entries() {
            if let Some(wanted) = row.get_mut(self.position_of_column[column as usize] as usize) {
                *wanted = value;
            }
        }
        if self.needs_total { line.total() } else { 0.0 }
    }

    /// Fills `row`, which must be zeros, from a line as it is stored. Gives the cell's total, or 0 if
    /// that is not needed, or `None` if the line must be decoded instead.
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
            for (wanted, value) in row.iter_mut().zip(&self.values) {
                *wanted = value + 0.0;
            }
            return Some(total);
        };
        if !self.find(indices, line.upcoming) {
            return None;
        }
        gather(line.values, &self.found, &mut self.bytes, &mut self.values);
        let Numbers(index_type, index_bytes) = indices;
        for entry in &mut self.found {
            let column = low_bits(&index_bytes[*entry as usize * index_type.bytes()..]);
            *entry = *self.position_of_column.get(column)?;
        }
        for (&position, value) in self.found.iter().zip(&self.values) {
            *row.get_mut(position as usize)? = value + 0.0;
        }
        // If a column came twice, one of its values has overwritten the other instead of adding to it.
        if may_repeat && count_nonzero(row) != count_nonzero(&self.values) {
            return None;
        }
        Some(total)
    }

    /// The sum of a stored line, if it is finite and sure to equal the decoder's. The decoder adds up
    /// repeated columns first, which can round differently unless the values are small whole numbers.
    fn total(&mut self, line: Stored<'_>, may_repeat: bool) -> Option<f32> {
        let Numbers(kind, bytes) = line.values;
        if !may_repeat && (kind.kind(), kind.bytes()) == (NumberKind::Unsigned, 1) {
            // A store keeps counts as bytes. A `u16` holds the sum of 256 of them.
            let block_sum = |block: &[u8]| block.iter().map(|&count| u16::from(count)).sum::<u16>();
            return Some(bytes.chunks(256).map(block_sum).map(u64::from).sum::<u64>() as f32);
        }
        self.values.clear();
        kind.append_f32(bytes, &mut self.values);
        let all = Line { indices: &[], values: &self.values };
        let total = all.total();
        if !total.is_finite() {
            return None;
        }
        let is_exact = !may_repeat
            || line.indices.is_none()
            || (fits_f32(kind) && total < EXACT_SUM && all.is_counts());
        is_exact.then_some(total)
    }

    /// Lists the line's notable entries in `found`. Gives false unless every index is a little-endian
    /// integer below 2¹⁶.
    fn find(&mut self, Numbers(kind, bytes): Numbers<'_>, upcoming: [Upcoming<'_>; 2]) -> bool {
        if kind.is_big_endian() {
            return false;
        }
        let fits = match (kind.kind(), kind.bytes()) {
            (NumberKind::Unsigned, 2) => self.mark::<2>(bytes, upcoming),
            (NumberKind::Float, _) => false,
            (_, 4) => self.mark::<4>(bytes, upcoming),
            (_, 8) => self.mark::<8>(bytes, upcoming),
            _ => false,
        };
        self.found.clear();
        for (first, mut mask) in (0..).step_by(64).zip(self.masks.iter().copied()) {
            let end = self.found.len() + mask.count_ones() as usize;
            // Bits are taken eight at a time and the excess is cut off, so that the loop's length is
            // seldom mispredicted.
            while self.found.len() < end {
                self.found.extend((0..8).map(|_| {
                    let lowest = first + mask.trailing_zeros();
                    mask &= mask.wrapping_sub(1);
                    lowest
                }));
            }
            self.found.truncate(end);
        }
        fits
    }

    /// Sets a bit in `masks` for each notable entry, among indices of `N` bytes, and meanwhile
    /// prefetches the next line. Gives whether all indices are below 2¹⁶.
    ///
    /// It writes to no address that depends on the data, since later loads may wait for such a write.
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
        bytes.as_chunks::<N>().0.iter().fold(0, |any, index| any | high_bits(index)) == 0
    }
}

/// Zero if a little-endian index is below 2¹⁶, and otherwise not.
#[inline(always)]
fn high_bits<const N: usize>(index: &[u8; N]) -> u32 {
    match *index.as_slice() {
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]) >> 16,
        [_, _, a, b, c, d, e, f] => {
            u32::from_le_bytes([a, b, c, d]) | u32::from_le_bytes([c, d, e, f])
        }
        _ => 0,
    }
}

fn count_nonzero(values: &[f32]) -> u32 {
    values.iter().map(|&value| u32::from(value != 0.0)).sum()
}

/// The lowest 16 bits of a little-endian index.
#[inline(always)]
fn low_bits(index: &[u8]) -> usize {
    index.first_chunk().map_or(0, |&bytes| u16::from_le_bytes(bytes).into())
}

/// Puts the stored numbers at some positions into `values`. `bytes` is a buffer, in which they are
/// collected so that they can be converted together.
fn gather(
    Numbers(kind, all): Numbers<'_>,
    positions: &[u32],
    bytes: &mut Vec<u8>,
    values: &mut Vec<f32>,
) {
    bytes.resize(positions.len() * kind.bytes(), 0);
    match kind.bytes() {
        1 => copy_numbers::<1>(all, positions, bytes),
        2 => copy_numbers::<2>(all, positions, bytes),
        4 => copy_numbers::<4>(all, positions, bytes),
        _ => copy_numbers::<8>(all, positions, bytes),
    }
    values.clear();
    kind.append_f32(bytes, values);
}

/// Copies the numbers of `N` bytes at some positions.
fn copy_numbers<const N: usize>(all: &[u8], positions: &[u32], into: &mut [u8]) {
    let all = all.as_chunks::<N>().0;
    for (number, &position) in into.as_chunks_mut().0.iter_mut().zip(positions) {
        *number = all[position as usize];
    }
}
