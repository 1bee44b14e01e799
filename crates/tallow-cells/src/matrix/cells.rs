//! Single cells, as batches need them. They exist, and the matrix has been
//! [given its budget](Matrix::hold_within).

use std::ops::Range;

use ndarray::Array2;
use tallow_files::{NumberKind, Upcoming};

use super::decoder::{Numbers, Stored, native};
use super::{Expression, Line, Matrix, Part, Picker};
use crate::Error;
use crate::container::Access;

/// Those of some cells that are in one part.
struct Visit<'a> {
    part: &'a Part,
    /// Each distinct cell's positions among them.
    positions: Vec<&'a [usize]>,
    lines: Vec<Range<usize>>,
}

impl Matrix {
    /// Hands over each cell's entries with its position in `cells`, in any order.
    pub(crate) fn for_each_of(
        &self,
        cells: &[usize],
        mut visit: impl FnMut(usize, Line<'_>),
    ) -> Result<(), Error> {
        if let Some(held) = self.held.get() {
            cells.iter().enumerate().for_each(|(at, &cell)| visit(at, held.line(cell)));
            return Ok(());
        }
        let mut row = Expression::default();
        self.for_each_part(cells, |Visit { part, positions, lines }| {
            let mut decoder = part.decoder();
            part.for_each_stored(&lines, Access::Read, |number, line| {
                row.clear();
                part.decode(line, &mut decoder, &mut row)?;
                positions[number].iter().for_each(|&at| visit(at, row.all()));
                Ok(())
            })
        })
    }

    pub(crate) fn rows(&self, cells: &[usize]) -> Result<Expression, Error> {
        if let Some(cell) = cells.iter().find(|&&cell| cell >= self.cells()) {
            return Err(Error::setting(
                "a cell",
                format!("must be below {}, not {cell}", self.cells()),
            ));
        }
        let mut entries = Vec::new();
        self.for_each_of(cells, |row, line| {
            entries.extend(line.entries().map(|(gene, value)| (row, gene, value)))
        })?;
        Expression::of_entries(cells.len(), entries.iter().copied())
            .ok_or_else(|| self.parts[0].too_large())
    }

    /// The cells' values on the picker's columns. `finish` gets each row, after its cell and that
    /// cell's total, while it is still in the cache.
    pub(crate) fn pick(
        &self,
        cells: &[usize],
        picker: &mut Picker,
        finish: impl Fn(usize, f32, &mut [f32]) -> Result<(), Error>,
    ) -> Result<Array2<f32>, Error> {
        let width = picker.columns().len();
        let mut all = vec![0.0; cells.len() * width];
        if let Some(held) = self.held.get() {
            for (at, row) in all.chunks_mut(width).enumerate() {
                let line = held.line(cells[at]);
                let next = cells.get(at + 1).map(|&next| held.line(next));
                let picked = picker.pick(as_stored(line, next), false, row);
                let decoded = || self.pick_decoded(cells[at], line, picker, row);
                finish(cells[at], picked.map_or_else(decoded, Ok)?, row)?;
            }
        } else {
            self.for_each_part(cells, |visit| {
                self.pick_stored(cells, visit, picker, &mut all, &finish)
            })?;
        }
        Ok(Array2::from_shape_vec((cells.len(), width), all).expect("there is a row for each cell"))
    }

    fn pick_stored(
        &self,
        cells: &[usize],
        Visit { part, positions, lines }: Visit<'_>,
        picker: &mut Picker,
        all: &mut [f32],
        finish: impl Fn(usize, f32, &mut [f32]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let width = picker.columns().len();
        let mut decoder = part.decoder();
        let mut decoded = Expression::default();
        part.for_each_stored(&lines, Access::Mapped, |number, line| {
            let first = positions[number][0];
            let row = &mut all[first * width..][..width];
            let picked =
                part.columns.is_none().then(|| picker.pick(line, part.prepared.is_none(), row));
            let decode = || {
                decoded.clear();
                part.decode(line, &mut decoder, &mut decoded)?;
                self.pick_decoded(cells[first], decoded.all(), picker, row)
            };
            finish(cells[first], picked.flatten().map_or_else(decode, Ok)?, row)?;
            for &again in &positions[number][1..] {
                all.copy_within(first * width..(first + 1) * width, again * width);
            }
            Ok(())
        })
    }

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

    fn for_each_part(
        &self,
        cells: &[usize],
        mut visit: impl FnMut(Visit<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut sorted: Vec<_> = (0..cells.len()).collect();
        sorted.sort_unstable_by_key(|&at| cells[at]);
        for of_part in sorted.chunk_by(|&a, &b| self.part_of(cells[a]) == self.part_of(cells[b])) {
            let number = self.part_of(cells[of_part[0]]);
            let part = &self.parts[number];
            let positions: Vec<_> = of_part.chunk_by(|&a, &b| cells[a] == cells[b]).collect();
            let lines = positions
                .iter()
                .map(|same| part.line_of(cells[same[0]] - self.starts[number]))
                .collect();
            visit(Visit { part, positions, lines })?;
        }
        Ok(())
    }
}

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
