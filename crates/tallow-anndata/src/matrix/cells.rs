//! Reads single cells, as batches need them.
//!
//! A matrix that is stored by gene must be in memory by now, which [`Matrix::hold_within`] ensures.

use std::ops::Range;

use ndarray::Array2;
use tallow_files::{NumberKind, Upcoming};

use super::decoder::{Numbers, Stored, native};
use super::{Expression, Line, Matrix, Part, Picker};
use crate::Error;
use crate::container::Access;

/// Those of the wanted cells that are in one part.
struct InPart<'a> {
    part: &'a Part,
    /// For each distinct cell, its positions in the list of wanted cells.
    positions: Vec<&'a [usize]>,
    /// For each distinct cell, its row in the part's file, as a range of length one.
    lines: Vec<Range<usize>>,
}

impl Matrix {
    /// Calls `visit` with each cell's position in `cells` and its entries, in any order.
    pub fn for_each_of(
        &self,
        cells: &[usize],
        mut visit: impl FnMut(usize, Line<'_>),
    ) -> Result<(), Error> {
        if let Some(held) = self.held.get() {
            for (position, &cell) in cells.iter().enumerate() {
                visit(position, held.line(cell));
            }
            return Ok(());
        }
        let mut row = Expression::default();
        self.for_each_part(cells, |InPart { part, positions, lines }| {
            let mut decoder = part.decoder();
            part.for_each_stored(&lines, Access::Read, |number, line| {
                row.clear();
                part.decode(line, &mut decoder, &mut row)?;
                for &position in positions[number] {
                    visit(position, row.all());
                }
                Ok(())
            })
        })
    }

    /// The rows of some cells, in that order.
    pub fn rows(&self, cells: &[usize]) -> Result<Expression, Error> {
        if let Some(cell) = cells.iter().find(|&&cell| cell >= self.cells()) {
            let problem = format!("must be below {}, not {cell}", self.cells());
            return Err(Error::BadArgument { argument: "a cell", problem });
        }
        let mut entries = Vec::new();
        self.for_each_of(cells, |row, line| {
            entries.extend(line.entries().map(|(gene, value)| (row, gene, value)));
        })?;
        Expression::of_entries(cells.len(), entries.iter().copied())
            .ok_or_else(|| self.parts[0].too_large())
    }

    /// The cells' values on the picker's columns. `finish` is called with each cell, its total and its
    /// row, and may change the row while that is still in the processor's cache.
    pub fn pick(
        &self,
        cells: &[usize],
        picker: &mut Picker,
        finish: impl Fn(usize, f32, &mut [f32]) -> Result<(), Error>,
    ) -> Result<Array2<f32>, Error> {
        let width = picker.columns().len();
        let Ok(mut all) = bytemuck::try_zeroed_vec(cells.len() * width) else {
            let problem = format!("times {width} genes is more than this process has memory for");
            return Err(Error::BadArgument { argument: "batch_size", problem });
        };
        if let Some(held) = self.held.get() {
            for (position, row) in all.chunks_mut(width).enumerate() {
                let cell = cells[position];
                let line = held.line(cell);
                let next = cells.get(position + 1).map(|&next| held.line(next));
                let may_repeat_genes = false;
                let total = match picker.pick(as_stored(line, next), may_repeat_genes, row) {
                    Some(total) => total,
                    // The fast path cannot take this row.
                    None => self.pick_decoded(cell, line, picker, row)?,
                };
                finish(cell, total, row)?;
            }
        } else {
            self.for_each_part(cells, |in_part| {
                self.pick_stored(cells, in_part, picker, &mut all, &finish)
            })?;
        }
        Ok(Array2::from_shape_vec((cells.len(), width), all).expect("there is a row for each cell"))
    }

    /// Fills the rows of `all` whose cells are in one part, from the disk. A cell that is wanted
    /// several times is read once.
    fn pick_stored(
        &self,
        cells: &[usize],
        InPart { part, positions, lines }: InPart<'_>,
        picker: &mut Picker,
        all: &mut [f32],
        finish: impl Fn(usize, f32, &mut [f32]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let width = picker.columns().len();
        let columns_match_screen = part.columns.is_none();
        // A sparse row may list a gene twice, except in a prepared store.
        let may_repeat_genes = part.prepared.is_none();
        let mut decoder = part.decoder();
        let mut decoded = Expression::default();
        part.for_each_stored(&lines, Access::Mapped, |number, line| {
            let first = positions[number][0];
            let row = &mut all[first * width..][..width];
            let total = if columns_match_screen
                && let Some(total) = picker.pick(line, may_repeat_genes, row)
            {
                total
            } else {
                decoded.clear();
                part.decode(line, &mut decoder, &mut decoded)?;
                self.pick_decoded(cells[first], decoded.all(), picker, row)?
            };
            finish(cells[first], total, row)?;
            for &again in &positions[number][1..] {
                all.copy_within(first * width..(first + 1) * width, again * width);
            }
            Ok(())
        })
    }

    /// Fills a row where the picker's fast way has given up, and gives the cell's total. If that total
    /// is needed, all of the cell's values must be finite.
    fn pick_decoded(
        &self,
        cell: usize,
        line: Line<'_>,
        picker: &Picker,
        row: &mut [f32],
    ) -> Result<f32, Error> {
        self.check_finite_line(cell, line, |_| picker.needs_total())?;
        Ok(picker.pick_decoded(line, row))
    }

    /// Sorts the wanted cells, and calls `visit` with those of each part.
    fn for_each_part(
        &self,
        cells: &[usize],
        mut visit: impl FnMut(InPart<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut sorted: Vec<_> = (0..cells.len()).collect();
        sorted.sort_unstable_by_key(|&at| cells[at]);
        for in_one_part in
            sorted.chunk_by(|&a, &b| self.part_of(cells[a]) == self.part_of(cells[b]))
        {
            let number = self.part_of(cells[in_one_part[0]]);
            let part = &self.parts[number];
            let positions: Vec<_> = in_one_part.chunk_by(|&a, &b| cells[a] == cells[b]).collect();
            let lines = positions
                .iter()
                .map(|same| part.line_of(cells[same[0]] - self.starts[number]))
                .collect();
            visit(InPart { part, positions, lines })?;
        }
        Ok(())
    }
}

/// A row that is in memory, in the form that the picker takes. `next` is prefetched.
fn as_stored<'a>(line: Line<'a>, next: Option<Line<'a>>) -> Stored<'a> {
    let bytes =
        |line: Line<'a>| [bytemuck::cast_slice(line.indices), bytemuck::cast_slice(line.values)];
    let [indices, values] = bytes(line);
    Stored {
        number: 0,
        indices: Some(Numbers(native(NumberKind::Unsigned, 4), indices)),
        values: Numbers(native(NumberKind::Float, 4), values),
        upcoming: next.map(bytes).unwrap_or_default().map(Upcoming),
    }
}
