//! Checks, sorts and encodes rows, apart from any file, so that threads can do it side by side.

use std::fmt::Display;

use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::Precision;
use crate::directory::Directory;
use crate::matrix::slots;
use crate::sorter::Sorter;

/// What every row of a cache has in common.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RowFormat {
    genes: usize,
    top_k: usize,
    precision: Precision,
    column_bytes: usize,
    value_bytes: usize,
}

/// Rows as they are stored.
#[derive(Debug, Default)]
pub(crate) struct Encoded {
    pub(crate) bytes: Vec<u8>,
    /// Each row's number of entries.
    pub(crate) lengths: Vec<usize>,
}

#[derive(Debug)]
pub(crate) struct RowEncoder {
    format: RowFormat,
    pub(crate) encoded: Encoded,
    /// The current row's entries. These buffers are reused from row to row.
    entries: Vec<(u32, f32)>,
    values: Vec<f32>,
    halves: Vec<f16>,
    sorter: Sorter,
}

impl RowFormat {
    pub(crate) fn new(directory: &Directory, top_k: Option<usize>) -> Self {
        Self {
            genes: directory.genes,
            top_k: top_k.unwrap_or(directory.genes),
            precision: directory.precision,
            column_bytes: directory.column_bytes(),
            value_bytes: directory.value_bytes(),
        }
    }

    pub(crate) fn slots(self, entries: usize) -> usize {
        slots(entries, self.column_bytes, self.value_bytes)
    }

    pub(crate) fn encoder(self) -> RowEncoder {
        RowEncoder {
            format: self,
            encoded: Encoded::default(),
            entries: Vec::new(),
            values: Vec::new(),
            halves: Vec::new(),
            sorter: Sorter::default(),
        }
    }
}

impl RowEncoder {
    /// Adds a row from columns and their values, in any order. An `Err` is what is wrong with it.
    pub(crate) fn push<C>(
        &mut self,
        entries: impl IntoIterator<Item = (C, f32)>,
    ) -> Result<(), String>
    where
        C: TryInto<u32> + Display + Copy,
    {
        let RowFormat { genes, precision, .. } = self.format;
        // From half-way between f16's largest and the next power of two, a value rounds to infinity.
        let bound = if precision == Precision::F16 { 65520.0 } else { f32::INFINITY };
        self.entries.clear();
        for (column, value) in entries {
            match column.try_into().ok().filter(|&column| (column as usize) < genes) {
                Some(column) if value.abs() < bound => self.entries.push((column, value)),
                Some(column) => return Err(unfit(column, value)),
                None => return Err(not_among(column, genes)),
            }
        }
        self.sorter
            .sort(&mut self.entries, genes)
            .map_err(|column| format!("column {column} is there twice"))?;
        self.entries.retain(|&(_, value)| value != 0.0);
        self.keep_the_largest();
        self.encode();
        Ok(())
    }

    fn keep_the_largest(&mut self) {
        let top_k = self.format.top_k;
        if self.entries.len() > top_k {
            let larger_first = |a: &(u32, f32), b: &(u32, f32)| {
                b.1.abs().total_cmp(&a.1.abs()).then(a.0.cmp(&b.0))
            };
            self.entries.select_nth_unstable_by(top_k, larger_first);
            self.entries.truncate(top_k);
            self.entries.sort_unstable_by_key(|&(column, _)| column);
        }
    }

    fn encode(&mut self) {
        let Encoded { bytes, lengths } = &mut self.encoded;
        let slots = self.format.slots(self.entries.len());
        let first = bytes.len();
        bytes.resize(first + slots * self.format.column_bytes, 0);
        let columns = &mut bytes[first..];
        match self.format.column_bytes {
            2 => encode_columns(&self.entries, columns, |column| (column as u16).to_le_bytes()),
            _ => encode_columns(&self.entries, columns, u32::to_le_bytes),
        }
        self.values.clear();
        self.values.extend(self.entries.iter().map(|&(_, value)| value));
        self.values.resize(slots, 0.0);
        if self.format.precision == Precision::F16 {
            self.halves.resize(slots, f16::ZERO);
            self.halves.convert_from_f32_slice(&self.values);
            bytes.extend_from_slice(bytemuck::cast_slice(&self.halves));
        } else {
            bytes.extend_from_slice(bytemuck::cast_slice(&self.values));
        }
        lengths.push(self.entries.len());
    }
}

fn encode_columns<const N: usize>(
    entries: &[(u32, f32)],
    into: &mut [u8],
    bytes_of: impl Fn(u32) -> [u8; N],
) {
    for (bytes, &(column, _)) in into.as_chunks_mut().0.iter_mut().zip(entries) {
        *bytes = bytes_of(column);
    }
}

#[cold]
fn unfit(column: u32, value: f32) -> String {
    match value.is_finite() {
        true => format!("{value}, in column {column}, does not fit in f16; store f32"),
        false => format!("column {column} holds {value}"),
    }
}

#[cold]
fn not_among(column: impl Display, genes: usize) -> String {
    format!("column {column} is not among the {genes} genes")
}
