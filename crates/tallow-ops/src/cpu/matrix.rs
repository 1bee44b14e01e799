//! The two sides of a matrix product: a view of any strides, and a copy laid out for the kernel.

use std::ops::Range;

use super::cache::{Lines, ROWS_AHEAD, aligned, fetch_all, first_line};
use super::panel_width::panel_width;
use super::threads;
use super::transpose::{BAND, transpose_band};

/// Either its rows or its columns are contiguous.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a, N = f32> {
    pub(super) values: &'a [N],
    pub(super) rows: usize,
    pub(super) columns: usize,
    pub(super) row_stride: usize,
    pub(super) column_stride: usize,
}

impl<'a, N: Copy> Matrix<'a, N> {
    /// One row after another.
    pub(crate) fn new(values: &'a [N], columns: usize) -> Self {
        Self::spaced(values, values.len() / columns, columns, columns)
    }

    /// Rows that start `row_stride` apart.
    pub(crate) fn spaced(values: &'a [N], rows: usize, columns: usize, row_stride: usize) -> Self {
        Self { values, rows, columns, row_stride, column_stride: 1 }
    }

    pub(crate) fn transposed(self) -> Self {
        Self {
            values: self.values,
            rows: self.columns,
            columns: self.rows,
            row_stride: self.column_stride,
            column_stride: self.row_stride,
        }
    }

    pub(crate) fn part(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        let start = rows.start * self.row_stride + columns.start * self.column_stride;
        let values = self.values.get(start..).unwrap_or_default();
        Self { values, rows: rows.len(), columns: columns.len(), ..self }
    }

    /// The matrix's rows must be contiguous.
    #[inline(always)]
    pub(super) fn row(self, row: usize) -> &'a [N] {
        &self.values[row * self.row_stride..][..self.columns]
    }
}

impl Matrix<'_> {
    /// Copies the matrix into rows that start `stride` apart.
    pub(crate) fn copy_to(self, copy: &mut [f32], stride: usize) {
        if self.column_stride != 1 {
            return self.transposed().transpose_to(copy, stride);
        }
        for (row, copy) in copy.chunks_mut(stride).take(self.rows).enumerate() {
            self.fetch_row(row + ROWS_AHEAD);
            copy[..self.columns].copy_from_slice(self.row(row));
        }
    }

    fn fetch_row(self, row: usize) {
        if row < self.rows && self.row_stride > self.columns {
            fetch_all(self.row(row));
        }
    }

    /// Its cache lines, in the order in which they lie.
    pub(super) fn lines(self) -> Lines {
        let by_rows = if self.column_stride == 1 { self } else { self.transposed() };
        Lines::new(by_rows.values.as_ptr(), by_rows.rows, by_rows.columns, by_rows.row_stride)
    }

    fn transpose_to(self, copy: &mut [f32], stride: usize) {
        let whole = self.rows - self.rows % BAND;
        for first in (0..whole).step_by(BAND) {
            (first..first + BAND).for_each(|row| self.fetch_row(row + ROWS_AHEAD));
            let rows = std::array::from_fn(|row| self.row(first + row));
            transpose_band(rows, &mut copy[first..], stride);
        }
        for row in whole..self.rows {
            for (&value, copy) in self.row(row).iter().zip(copy.chunks_mut(stride)) {
                copy[row] = value;
            }
        }
    }
}

/// `0..length`, cut into ranges of `piece` and perhaps a shorter one.
pub(super) fn pieces(length: usize, piece: usize) -> impl Iterator<Item = Range<usize>> {
    (0..length).step_by(piece).map(move |start| start..length.min(start + piece))
}

/// The right side of a product, as panels of a few columns each, one after another.
#[derive(Default)]
pub(crate) struct Packed {
    buffer: Vec<f32>,
    rows: usize,
}

/// Some rows and columns of a [`Packed`].
#[derive(Clone, Copy)]
pub(crate) struct Panels<'a> {
    pub(super) values: &'a [f32],
    pub(super) panel_stride: usize,
    pub(super) rows: usize,
    pub(super) columns: usize,
}

impl Packed {
    /// The last column up to `column` at which a [`part`](Self::part) can start.
    pub(crate) fn panel_start(column: usize) -> usize {
        column - column % panel_width()
    }

    pub(crate) fn pack(&mut self, matrix: Matrix<'_>) {
        self.panels_for(matrix).for_each(|(panel, part)| part.copy_to(panel, panel_width()));
    }

    pub(super) fn pack_on_all_threads(&mut self, matrix: Matrix<'_>) {
        let panels = self.panels_for(matrix);
        if matrix.rows * matrix.columns <= threads::TASK {
            panels.for_each(|(panel, part)| part.copy_to(panel, panel_width()));
        } else {
            threads::map(panels, |(panel, part)| part.copy_to(panel, panel_width()));
        }
    }

    /// Past the last column, a panel keeps whatever it held. Those products are never stored.
    fn panels_for<'a>(
        &mut self,
        matrix: Matrix<'a>,
    ) -> impl ExactSizeIterator<Item = (&mut [f32], Matrix<'a>)> {
        let width = panel_width();
        let length = matrix.rows * matrix.columns.next_multiple_of(width);
        self.rows = matrix.rows;
        let panels = aligned(&mut self.buffer, length).chunks_mut(matrix.rows.max(1) * width);
        panels.enumerate().map(move |(number, panel)| {
            let columns = number * width..matrix.columns.min((number + 1) * width);
            (panel, matrix.part(0..matrix.rows, columns))
        })
    }

    /// The columns begin at a [panel's start](Self::panel_start).
    pub(crate) fn part(&self, rows: Range<usize>, columns: Range<usize>) -> Panels<'_> {
        let width = panel_width();
        debug_assert!(columns.start.is_multiple_of(width) && rows.end <= self.rows);
        let start = first_line(&self.buffer) + columns.start * self.rows + rows.start * width;
        Panels {
            values: &self.buffer[start..],
            panel_stride: self.rows * width,
            rows: rows.len(),
            columns: columns.len(),
        }
    }
}
