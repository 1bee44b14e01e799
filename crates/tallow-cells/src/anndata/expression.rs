//! Dense, CSR and CSC matrices, to sparse rows.
//!
//! A *line* is what the file stores together: a cell's row, or in CSC a gene's column.

use std::fmt;
use std::ops::Range;

use rayon::prelude::*;

use crate::Error;
use crate::hdf5::{Array, Hdf5};

/// About how many values one thread reads at a time.
const WINDOW: usize = 1 << 19;

/// A cells × genes matrix as sparse rows. It takes 8 bytes for each value that is not zero.
#[derive(Clone, Default, PartialEq)]
pub struct Expression {
    /// Where each line ends in the two arrays below.
    ends: Vec<usize>,
    indices: Vec<u32>,
    values: Vec<f32>,
    sum: f64,
}

impl Expression {
    /// One cell's genes and their values, each gene once, in no particular order.
    ///
    /// # Panics
    /// If there is no such cell.
    pub fn row(&self, cell: usize) -> impl ExactSizeIterator<Item = (u32, f32)> + '_ {
        let entries = cell.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[cell];
        self.indices[entries.clone()].iter().copied().zip(self.values[entries].iter().copied())
    }

    /// How many values are not zero.
    pub fn nonzero(&self) -> usize {
        self.values.len()
    }

    /// The sum of all values, before they were rounded to `f32`.
    pub fn sum(&self) -> f64 {
        self.sum
    }

    pub(super) fn read(
        file: &Hdf5,
        name: &str,
        shape @ [cells, genes]: [usize; 2],
    ) -> Result<Self, Error> {
        let check_shape = |found: &[usize]| match found == shape {
            true if u32::try_from(cells.max(genes)).is_ok() => Ok(()),
            true => Err(file.invalid(name, "it is past the limit of 2³² cells or genes")),
            false => Err(file.invalid(
                name,
                format!("its shape is {found:?}, but there are {cells} cells and {genes} genes"),
            )),
        };
        if !file.is_group(name) {
            let array = file.array(name)?;
            check_shape(&array.shape)?;
            return Self::read_dense(&array, shape);
        }
        let attributes = file.attributes(name)?;
        let either = |new: &str, old: &str| attributes.get(new).or(attributes.get(old));
        let stated =
            either("shape", "h5sparse_shape").and_then(|shape| shape.to_u64s()).unwrap_or_default();
        check_shape(&stated.into_iter().map(|side| side as usize).collect::<Vec<_>>())?;
        match either("encoding-type", "h5sparse_format").and_then(|kind| kind.as_str()) {
            Some("csr_matrix" | "csr") => {
                Self::read_sparse(file, name, [cells, genes], ["cell", "gene"])
            }
            Some("csc_matrix" | "csc") => {
                Ok(Self::read_sparse(file, name, [genes, cells], ["gene", "cell"])?
                    .transposed(cells))
            }
            kind => Err(file.invalid(
                name,
                format!("its encoding is {}, not CSR, CSC or dense", kind.unwrap_or("not stated")),
            )),
        }
    }

    fn read_dense(array: &Array<'_>, [cells, genes]: [usize; 2]) -> Result<Self, Error> {
        let rows = (WINDOW / genes.max(1)).max(1).next_multiple_of(array.chunk_rows);
        let windows: Vec<_> =
            (0..cells).step_by(rows).map(|first| first..cells.min(first + rows)).collect();
        Self::from_windows(&windows, 0, |window| {
            let (values, mut part) = (array.numbers(window.clone())?, Self::default());
            for (row, cell) in window.enumerate() {
                let line = (0..).zip(values[row * genes..][..genes].iter().copied());
                part.push_line(line).map_err(|(gene, value)| {
                    array.invalid(format!("cell {cell}, gene {gene} is {value}, not a finite f32"))
                })?;
            }
            Ok(part)
        })
    }

    fn read_sparse(
        file: &Hdf5,
        name: &str,
        [lines, width]: [usize; 2],
        [line_is, index_is]: [&str; 2],
    ) -> Result<Self, Error> {
        let part = |part: &str| {
            let array = file.array(&format!("{name}/{part}"))?;
            array.check_plausible(&array.shape)?;
            if array.shape.len() == 1 { Ok(array) } else { Err(array.invalid("it is not a list")) }
        };
        let (data, indices, indptr) = (part("data")?, part("indices")?, part("indptr")?);
        let (starts, stored) = (indptr.numbers(0..indptr.rows())?, data.rows().min(indices.rows()));
        if starts.len() != lines + 1
            || starts[0] != 0.0
            || !starts.is_sorted()
            || starts[lines] > stored as f64
        {
            return Err(indptr.invalid(format!(
                "it must be {} numbers that rise from 0 to at most {stored}",
                lines + 1
            )));
        }
        let starts: Vec<_> = starts.into_iter().map(|start| start as usize).collect();

        let (least, mut windows) =
            (WINDOW.max(data.chunk_rows).max(indices.chunk_rows), Vec::<Range<usize>>::new());
        for line in 0..lines {
            match windows.last_mut() {
                Some(window) if starts[line] - starts[window.start] < least => window.end += 1,
                _ => windows.push(line..line + 1),
            }
        }
        Self::from_windows(&windows, starts[lines], |window| {
            let entries = starts[window.start]..starts[window.end];
            let (values, places) =
                (data.numbers(entries.clone())?, indices.numbers(entries.clone())?);
            // For each index: the line that last had it, and where in `merged`.
            let (mut last_seen, mut merged, mut part) =
                (vec![(u32::MAX, 0u32); width], Vec::<(u32, f64)>::new(), Self::default());
            for line in window {
                let of_line = starts[line] - entries.start..starts[line + 1] - entries.start;
                for (&place, &value) in places[of_line.clone()].iter().zip(&values[of_line]) {
                    let index = place as u32;
                    let Some(seen) =
                        last_seen.get_mut(index as usize).filter(|_| f64::from(index) == place)
                    else {
                        return Err(indices.invalid(format!(
                            "{line_is} {line} has {index_is} {place}, but there are {width}"
                        )));
                    };
                    if seen.0 == line as u32 {
                        merged[seen.1 as usize].1 += value;
                    } else {
                        *seen = (line as u32, merged.len() as u32);
                        merged.push((index, value));
                    }
                }
                part.push_line(merged.drain(..)).map_err(|(index, value)| {
                    data.invalid(format!(
                        "{line_is} {line}, {index_is} {index} is {value}, not a finite f32"
                    ))
                })?;
            }
            Ok(part)
        })
    }

    /// Reads a few windows at a time, so that little more than the result is ever in memory.
    fn from_windows(
        windows: &[Range<usize>],
        expected: usize,
        read: impl Fn(Range<usize>) -> Result<Self, Error> + Sync,
    ) -> Result<Self, Error> {
        let mut whole = Self::default();
        // A claim that is too large to reserve either fails below, or needs less.
        let _ =
            whole.indices.try_reserve_exact(expected).and(whole.values.try_reserve_exact(expected));
        for group in windows.chunks(2 * rayon::current_num_threads()) {
            for part in group.par_iter().cloned().map(&read).collect::<Vec<_>>() {
                let (part, before) = (part?, whole.values.len());
                whole.ends.extend(part.ends.iter().map(|end| before + end));
                whole.indices.extend(part.indices);
                whole.values.extend(part.values);
                whole.sum += part.sum;
            }
        }
        Ok(whole)
    }

    /// An `Err` is the entry that is not finite.
    fn push_line(&mut self, entries: impl Iterator<Item = (u32, f64)>) -> Result<(), (u32, f64)> {
        for (index, value) in entries.filter(|&(_, value)| value != 0.0) {
            if !(value as f32).is_finite() {
                return Err((index, value));
            }
            self.indices.push(index);
            self.values.push(value as f32);
            self.sum += value;
        }
        self.ends.push(self.values.len());
        Ok(())
    }

    fn transposed(self, width: usize) -> Self {
        let (mut next, mut start) = (vec![0; width], 0);
        self.indices.iter().for_each(|&index| next[index as usize] += 1);
        next.iter_mut().for_each(|count| (*count, start) = (start, start + *count));
        let (mut indices, mut values) = (vec![0; start], vec![0.0; start]);
        for line in 0..self.ends.len() {
            for (index, value) in self.row(line) {
                let at = &mut next[index as usize];
                (indices[*at], values[*at]) = (line as u32, value);
                *at += 1;
            }
        }
        Self { ends: next, indices, values, sum: self.sum }
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Expression")
            .field("cells", &self.ends.len())
            .field("nonzero", &self.nonzero())
            .finish()
    }
}
