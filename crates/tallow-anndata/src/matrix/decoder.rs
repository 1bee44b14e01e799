//! Stored numbers to a row's entries: as `f32`, without zeros, and with each index once.

use tallow_files::{NumberKind, NumberType, Upcoming};

use super::Expression;
use crate::alignment::LEFT_OUT;

/// Stored numbers, with their type.
#[derive(Clone, Copy)]
pub(super) struct Numbers<'a>(pub(super) NumberType, pub(super) &'a [u8]);

/// A line as it is stored.
#[derive(Clone, Copy)]
pub(super) struct Stored<'a> {
    pub(super) number: usize,
    /// `None` if the line is dense.
    pub(super) indices: Option<Numbers<'a>>,
    pub(super) values: Numbers<'a>,
    /// The indices and the values of the line that comes next, if they are in memory.
    pub(super) upcoming: [Upcoming<'a>; 2],
}

pub(super) struct Decoder<'a> {
    pub(super) width: usize,
    /// The column that each stored index stands for. `None` if indices are columns already.
    columns: Option<&'a [u32]>,
    may_repeat: bool,
    /// A bit for each index. All zero between rows.
    seen: Vec<u64>,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(width: usize, columns: Option<&'a [u32]>, may_repeat: bool) -> Self {
        Self { width, columns, may_repeat, seen: Vec::new() }
    }

    /// Appends a line to `rows`. An `Err` is a stored index that is out of range.
    pub(super) fn push(&mut self, line: Stored<'_>, rows: &mut Expression) -> Result<(), f64> {
        let Some(Numbers(index_type, index_bytes)) = line.indices else {
            rows.indices.extend(0..self.width as u32);
            self.finish_row(line.values, false, rows);
            return Ok(());
        };
        let first = rows.indices.len();
        index_type.append_u32(index_bytes, &mut rows.indices);
        let indices = &rows.indices[first..];
        let width = self.width as u32;
        if indices.iter().fold(false, |any, &index| any | (index >= width)) {
            let wrong = indices.iter().position(|&index| index >= width).unwrap_or_default();
            return Err(index_type.decode(index_bytes)[wrong]);
        }
        let has_repeats = self.may_repeat && self.has_repeats(indices);
        self.finish_row(line.values, has_repeats, rows);
        Ok(())
    }

    fn has_repeats(&mut self, indices: &[u32]) -> bool {
        let neighbours = indices.iter().zip(indices.iter().skip(1));
        if neighbours.fold(true, |all, (before, after)| all & (before < after)) {
            return false;
        }
        self.seen.resize(self.width.div_ceil(64), 0);
        let mut repeats = 0;
        for &index in indices {
            let word = &mut self.seen[index as usize / 64];
            repeats |= *word & 1 << (index % 64);
            *word |= 1 << (index % 64);
        }
        for &index in indices {
            self.seen[index as usize / 64] = 0;
        }
        repeats != 0
    }

    /// Appends a row's values to `rows`, which has its indices already, and ends the row.
    fn finish_row(
        &self,
        Numbers(kind, bytes): Numbers<'_>,
        has_repeats: bool,
        rows: &mut Expression,
    ) {
        let first = rows.values.len();
        if let Some(columns) = self.columns {
            for index in &mut rows.indices[first..] {
                *index = columns[*index as usize];
            }
        }
        if fits_f32(kind) && !has_repeats {
            kind.append_f32(bytes, &mut rows.values);
            let has_zero =
                rows.values[first..].iter().fold(false, |any, &value| any | (value == 0.0));
            if has_zero || self.columns.is_some() {
                drop_unwanted(rows, first);
            }
        } else {
            push_rounded(kind.decode(bytes), has_repeats, rows);
        }
        rows.ends.push(rows.values.len());
    }
}

/// Whether every number of this type is exactly an `f32`.
pub(super) fn fits_f32(numbers: NumberType) -> bool {
    let most_bytes = if numbers.kind() == NumberKind::Float { 4 } else { 2 };
    numbers.bytes() <= most_bytes
}

/// The type of numbers that are in memory, which are little-endian.
pub(super) fn native(kind: NumberKind, bytes: usize) -> NumberType {
    NumberType::new(kind, bytes, false).expect("it is a type of Rust's")
}

/// Removes the zeros and the genes that are left out from the entries from `first` on. The loop has
/// no branch, since a dense row's zeros come at random.
fn drop_unwanted(rows: &mut Expression, first: usize) {
    let indices = &mut rows.indices[first..];
    let values = &mut rows.values[first..][..indices.len()];
    let mut kept = 0;
    for at in 0..indices.len() {
        let is_wanted = (values[at] != 0.0) & (indices[at] != LEFT_OUT);
        indices[kept] = indices[at];
        values[kept] = values[at];
        kept += usize::from(is_wanted);
    }
    rows.indices.truncate(first + kept);
    rows.values.truncate(first + kept);
}

/// Appends a row's values as `f32`, and notes what rounding loses. Values with the same index add up
/// before they are rounded.
fn push_rounded(exact: Vec<f64>, has_repeats: bool, rows: &mut Expression) {
    let mut entries: Vec<_> = rows.indices.drain(rows.values.len()..).zip(exact).collect();
    if has_repeats {
        entries.sort_by_key(|&(index, _)| index);
        let add_up =
            |repeats: &[(u32, f64)]| (repeats[0].0, repeats.iter().map(|entry| entry.1).sum());
        entries = entries.chunk_by(|a, b| a.0 == b.0).map(add_up).collect();
    }
    for (index, value) in entries {
        if value != 0.0 && index != LEFT_OUT {
            rows.indices.push(index);
            rows.values.push(value as f32);
            rows.rounding += value - f64::from(value as f32);
        }
    }
}
