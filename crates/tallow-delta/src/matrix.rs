//! One cell's matrix, as it lies in the file: its rows, then where each of them ends.
//!
//! A row is its rising columns and then their values, so that it is one run of memory.

use std::marker::PhantomData;

use bytemuck::Pod;
use half::f16;
use half::slice::HalfFloatSliceExt;

pub(crate) trait Column: Pod + Ord + Into<u32> + Send + Sync {
    #[inline(always)]
    fn index(self) -> usize {
        self.into() as usize
    }
}

impl Column for u16 {}
impl Column for u32 {}

pub(crate) trait Value: Pod + Into<f32> + Send + Sync {
    fn is_finite(self) -> bool;
    fn widen(values: &[Self], into: &mut [f32]);
}

impl Value for f16 {
    fn is_finite(self) -> bool {
        self.is_finite()
    }

    #[inline(always)]
    fn widen(values: &[Self], into: &mut [f32]) {
        values.convert_to_f32_slice(into);
    }
}

impl Value for f32 {
    fn is_finite(self) -> bool {
        self.is_finite()
    }

    #[inline(always)]
    fn widen(values: &[Self], into: &mut [f32]) {
        into.copy_from_slice(values);
    }
}

/// The room that a row of `entries` takes. Where columns and values differ in size, it is rounded up
/// to an even number, which keeps the larger type aligned. The spare slot is no entry.
pub(crate) const fn slots(entries: usize, column_bytes: usize, value_bytes: usize) -> usize {
    if column_bytes == value_bytes { entries } else { entries.next_multiple_of(2) }
}

#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a, C, V> {
    rows: &'a [u8],
    /// Where each row ends: the slots of all rows before it, plus its own entries.
    ends: &'a [u32],
    types: PhantomData<(C, V)>,
}

#[derive(Clone, Copy)]
pub(crate) struct Row<'a, C, V> {
    pub(crate) columns: &'a [C],
    pub(crate) values: &'a [V],
}

impl<'a, C: Column, V: Value> Matrix<'a, C, V> {
    pub(crate) fn new(bytes: &'a [u8], genes: usize) -> Option<Self> {
        let (rows, ends) = bytes.split_at_checked(bytes.len().checked_sub(4 * genes)?)?;
        Some(Self { rows, ends: bytemuck::try_cast_slice(ends).ok()?, types: PhantomData })
    }

    /// `None` only in a matrix that is not [sound](Self::is_sound).
    #[inline(always)]
    pub(crate) fn row(&self, gene: usize) -> Option<Row<'a, C, V>> {
        let slots = |entries| slots(entries, size_of::<C>(), size_of::<V>());
        let start = slots(gene.checked_sub(1).map_or(0, |before| self.ends[before] as usize));
        let entries = (self.ends[gene] as usize).checked_sub(start)?;
        let row = self.rows.get(start * (size_of::<C>() + size_of::<V>())..)?;
        let values = row.get(slots(entries) * size_of::<C>()..)?.get(..entries * size_of::<V>())?;
        Some(Row {
            columns: bytemuck::try_cast_slice(&row[..entries * size_of::<C>()]).ok()?,
            values: bytemuck::try_cast_slice(values).ok()?,
        })
    }

    /// Whether it is what a writer could have written.
    pub(crate) fn is_sound(&self) -> bool {
        let is_sound = |Row { columns, values }: Row<'_, C, V>| {
            // Folds, unlike `all`, become vector code.
            let pairs = columns.iter().zip(columns.get(1..).unwrap_or_default());
            pairs.fold(true, |rising, (a, b)| rising & (a < b))
                && columns.last().is_none_or(|last| last.index() < self.ends.len())
                && values.iter().fold(true, |finite, value| finite & value.is_finite())
        };
        (0..self.ends.len()).all(|gene| self.row(gene).is_some_and(is_sound))
    }
}
