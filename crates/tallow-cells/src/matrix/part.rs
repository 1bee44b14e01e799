//! One file's part of a matrix, read by lines.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;
use tallow_files::{NumberKind, NumberType};

use super::Expression;
use super::decoder::{Decoder, Numbers};
use super::layout::{Layout, Sparse};
use crate::Error;
use crate::anndata::{File, GenesOfFile, LEFT_OUT};
use crate::container::Array;
use crate::store::row_checksum;

/// The most values that all threads of a pass read at once, unless one window has more.
const MOST_AT_ONCE: usize = 1 << 24;

pub(super) struct Part {
    pub(super) layout: Layout,
    pub(super) cells: usize,
    /// In the file.
    pub(super) width: usize,
    /// Each of the file's genes among the screen's, unless that is its own column.
    pub(super) columns: Option<Arc<[u32]>>,
    pub(super) prepared: Option<Prepared>,
    pub(super) path: PathBuf,
    pub(super) name: String,
}

pub(super) struct Prepared {
    /// Each cell's row.
    pub(super) rows: Arc<[u32]>,
    /// By row.
    checksums: Vec<u32>,
}

impl Part {
    pub(super) fn open(
        file: &File,
        name: &str,
        genes: Option<&GenesOfFile>,
    ) -> Result<Self, Error> {
        let (layout, width) =
            Layout::open(&*file.container, name, file.cells(), genes.map(|genes| genes.count))?;
        let prepared = match &file.store {
            Some(store) => Some(Prepared {
                rows: Arc::clone(&store.rows),
                checksums: store.checksums(&*file.container, name)?,
            }),
            None => None,
        };
        let columns = genes.and_then(|genes| genes.columns.clone());
        Ok(Self {
            layout,
            cells: file.cells(),
            width,
            columns,
            prepared,
            path: file.path().into(),
            name: name.into(),
        })
    }

    pub(super) fn lines(&self) -> usize {
        if self.layout.is_by_gene() { self.width } else { self.cells }
    }

    /// The values that are stored, zeros included.
    pub(super) fn entries(&self) -> usize {
        self.layout.entries_before(self.lines())
    }

    /// The range of one line in which a cell lies.
    pub(super) fn line_of(&self, cell: usize) -> Range<usize> {
        let row = self.prepared.as_ref().map_or(cell, |store| store.rows[cell] as usize);
        row..row + 1
    }

    pub(super) fn column_of(&self, gene: usize) -> u32 {
        self.columns.as_ref().map_or(gene as u32, |columns| columns[gene])
    }

    pub(super) fn is_sparse(&self) -> bool {
        matches!(self.layout, Layout::Sparse(_) | Layout::Spilled(_))
    }

    pub(super) fn invalid(&self, cause: String) -> Error {
        Error::invalid(&self.path, format!("{}: {cause}", self.name))
    }

    pub(super) fn not_finite(&self, cell: usize, gene: u32, value: f32) -> Error {
        let array = if self.is_sparse() { "/data" } else { "" };
        let fault = if value.is_finite() {
            "which normalize_total and log1p cannot take"
        } else {
            "not a finite f32"
        };
        let cause = format!("{}{array}: cell {cell}, gene {gene} is {value}, {fault}", self.name);
        Error::invalid(&self.path, cause)
    }

    /// Appends each range of lines to some rows, and then calls `visit` with its position.
    pub(super) fn read(
        &self,
        ranges: &[Range<usize>],
        mut visit: impl FnMut(usize, &mut Expression) -> Result<(), Error>,
    ) -> Result<Expression, Error> {
        let mut rows = Expression::default();
        match &self.layout {
            Layout::Dense(array) => self.read_dense(array, ranges, &mut rows, &mut visit)?,
            Layout::Sparse(sparse) => self.read_sparse(sparse, ranges, &mut rows, &mut visit)?,
            Layout::Table(columns) => {
                for (position, lines) in ranges.iter().enumerate() {
                    self.read_table(columns, lines, &mut rows)?;
                    visit(position, &mut rows)?;
                }
            }
            Layout::Spilled(spill) => {
                for (position, lines) in ranges.iter().enumerate() {
                    rows.append(&spill.read_band(lines)?);
                    visit(position, &mut rows)?;
                }
            }
        }
        Ok(rows)
    }

    /// Hands over every line as it is stored, in order, in windows that are read on the rayon pool.
    pub(super) fn for_each_window(
        &self,
        visit: impl FnMut(Range<usize>, Expression) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.in_windows(|lines| vec![lines], visit)
    }

    /// The same in the order of the cells, for a layout whose lines are cells.
    pub(super) fn for_each_window_of_cells(
        &self,
        visit: impl FnMut(Range<usize>, Expression) -> Result<(), Error>,
    ) -> Result<(), Error> {
        match self.prepared {
            Some(_) => {
                self.in_windows(|cells| cells.map(|cell| self.line_of(cell)).collect(), visit)
            }
            None => self.for_each_window(visit),
        }
    }

    fn in_windows(
        &self,
        ranges_of: impl Fn(Range<usize>) -> Vec<Range<usize>> + Sync,
        mut visit: impl FnMut(Range<usize>, Expression) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let windows = self.layout.windows(self.lines());
        let each = self.entries().div_ceil(windows.len().max(1)).max(1);
        let at_once = (MOST_AT_ONCE / each).clamp(1, 2 * rayon::current_num_threads());
        let read = |window: &Range<usize>| self.read(&ranges_of(window.clone()), |_, _| Ok(()));
        for group in windows.chunks(at_once) {
            let all_rows: Vec<_> = group.par_iter().map(read).collect();
            for (window, rows) in group.iter().zip(all_rows) {
                visit(window.clone(), rows?)?;
            }
        }
        Ok(())
    }

    fn read_dense(
        &self,
        array: &Array,
        ranges: &[Range<usize>],
        rows: &mut Expression,
        visit: &mut dyn FnMut(usize, &mut Expression) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let kind = array.number_type()?;
        let mut decoder = Decoder::new(self.width, self.columns.as_deref(), false);
        let mut fetch = array.fetch(ranges.iter().cloned());
        for (position, lines) in ranges.iter().enumerate() {
            let mut rest = fetch.get(position)?;
            for line in lines.clone() {
                let values = take(&mut rest, kind, self.width);
                self.verify(line, &[], values.1)?;
                decoder.push_dense(values, rows);
            }
            visit(position, rows)?;
        }
        Ok(())
    }

    fn read_sparse(
        &self,
        sparse: &Sparse,
        ranges: &[Range<usize>],
        rows: &mut Expression,
        visit: &mut dyn FnMut(usize, &mut Expression) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let index_type = sparse.indices.number_type()?;
        let value_type = sparse.data.number_type()?;
        let width = if sparse.is_by_gene { self.cells } else { self.width };
        let columns = self.columns.as_deref().filter(|_| !sparse.is_by_gene);
        let mut decoder = Decoder::new(width, columns, self.prepared.is_none());
        let mut all_indices =
            sparse.indices.fetch(ranges.iter().map(|lines| sparse.entries(lines)));
        let mut all_values = sparse.data.fetch(ranges.iter().map(|lines| sparse.entries(lines)));
        for (position, lines) in ranges.iter().enumerate() {
            let mut index_bytes = all_indices.get(position)?;
            let mut value_bytes = all_values.get(position)?;
            for line in lines.clone() {
                let count = sparse.entries(&(line..line + 1)).len();
                let indices = take(&mut index_bytes, index_type, count);
                let values = take(&mut value_bytes, value_type, count);
                self.verify(line, indices.1, values.1)?;
                if sparse.is_by_gene && self.column_of(line) == LEFT_OUT {
                    rows.ends.push(rows.values.len());
                } else if let Err(index) = decoder.push_sparse(indices, values, rows) {
                    let [line_is, index_is] = sparse.axes();
                    let cause =
                        format!("{line_is} {line} has {index_is} {index}, but there are {width}");
                    return Err(sparse.indices.invalid(cause));
                }
            }
            visit(position, rows)?;
        }
        Ok(())
    }

    fn read_table(
        &self,
        columns: &[Array],
        lines: &Range<usize>,
        rows: &mut Expression,
    ) -> Result<(), Error> {
        let doubles = NumberType::new(NumberKind::Float, 8, false).expect("f64 is a type");
        let columns = columns.iter().map(|column| column.numbers(lines.clone()));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        let mut decoder = Decoder::new(self.width, None, false);
        for row in 0..lines.len() {
            let bytes: Vec<_> =
                columns.iter().flat_map(|column| column[row].to_le_bytes()).collect();
            decoder.push_dense(Numbers(doubles, &bytes), rows);
        }
        Ok(())
    }

    fn verify(&self, row: usize, indices: &[u8], values: &[u8]) -> Result<(), Error> {
        match &self.prepared {
            Some(store) if store.checksums[row] != row_checksum(indices, values) => {
                Err(self.invalid(format!("row {row}: checksum mismatch; prepare the store again")))
            }
            _ => Ok(()),
        }
    }
}

fn take<'a>(bytes: &mut &'a [u8], kind: NumberType, count: usize) -> Numbers<'a> {
    let (taken, rest) = bytes.split_at(count * kind.bytes());
    *bytes = rest;
    Numbers(kind, taken)
}
