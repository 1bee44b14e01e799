//! Cuts ranges of a layout's arrays into lines.

use std::ops::Range;

use tallow_files::{NumberKind, NumberType, Upcoming};

use super::decoder::{Numbers, Stored, native};
use super::layout::Sparse;
use crate::Error;
use crate::container::{Access, Array};

/// Is called with the position of a range among those asked for, and with each of its lines.
type Visit<'a> = &'a mut dyn FnMut(usize, Stored<'_>) -> Result<(), Error>;

pub(super) fn for_each_dense(
    array: &Array,
    ranges: &[Range<usize>],
    access: Access,
    visit: Visit<'_>,
) -> Result<(), Error> {
    let kind = array.number_type()?;
    let width = array.row_bytes() / kind.bytes();
    let mut fetch = array.fetch(ranges.iter().cloned(), access);
    for (position, lines) in ranges.iter().enumerate() {
        let mut bytes = fetch.get(position)?;
        for number in lines.clone() {
            let values = take(&mut bytes, kind, width);
            visit(
                position,
                Stored { number, indices: None, values, upcoming: Default::default() },
            )?;
        }
    }
    Ok(())
}

pub(super) fn for_each_sparse(
    sparse: &Sparse,
    ranges: &[Range<usize>],
    access: Access,
    visit: Visit<'_>,
) -> Result<(), Error> {
    let index_type = sparse.indices.number_type()?;
    let value_type = sparse.data.number_type()?;
    // These lookups get a loop of their own, so that their cache misses overlap.
    let entries: Vec<_> = ranges.iter().map(|lines| sparse.entries(lines)).collect();
    let mut all_indices = sparse.indices.fetch(entries.iter().cloned(), access);
    let mut all_values = sparse.data.fetch(entries.iter().cloned(), access);
    for (position, lines) in ranges.iter().enumerate() {
        let upcoming =
            [&all_indices, &all_values].map(|fetch| Upcoming(fetch.mapped(position + 1)));
        let mut index_bytes = all_indices.get(position)?;
        let mut value_bytes = all_values.get(position)?;
        for number in lines.clone() {
            let count = sparse.entries(&(number..number + 1)).len();
            let indices = Some(take(&mut index_bytes, index_type, count));
            let values = take(&mut value_bytes, value_type, count);
            visit(position, Stored { number, indices, values, upcoming })?;
        }
    }
    Ok(())
}

pub(super) fn for_each_of_table(
    columns: &[Array],
    ranges: &[Range<usize>],
    visit: Visit<'_>,
) -> Result<(), Error> {
    for (position, lines) in ranges.iter().enumerate() {
        let columns = columns.iter().map(|column| column.numbers(lines.clone()));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        for (row, number) in lines.clone().enumerate() {
            let numbers: Vec<_> = columns.iter().map(|column| column[row]).collect();
            let values = Numbers(native(NumberKind::Float, 8), bytemuck::cast_slice(&numbers));
            visit(
                position,
                Stored { number, indices: None, values, upcoming: Default::default() },
            )?;
        }
    }
    Ok(())
}

/// Takes `count` numbers off the front of some bytes.
fn take<'a>(bytes: &mut &'a [u8], kind: NumberType, count: usize) -> Numbers<'a> {
    let (taken, rest) = bytes.split_at(count * kind.bytes());
    *bytes = rest;
    Numbers(kind, taken)
}
