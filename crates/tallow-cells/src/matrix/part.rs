//! One file's part of a matrix, read by lines.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;

use super::decoder::{Decoder, Stored};
use super::layout::Layout;
use super::{Expression, stored};
use crate::Error;
use crate::anndata::{File, GenesOfFile, LEFT_OUT};
use crate::container::Access;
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

    pub(super) fn decoder(&self) -> Decoder<'_> {
        match self.layout.is_by_gene() {
            true => Decoder::new(self.cells, None, true),
            false => Decoder::new(self.width, self.columns.as_deref(), self.prepared.is_none()),
        }
    }

    /// Appends a line to some rows.
    pub(super) fn decode(
        &self,
        line: Stored<'_>,
        decoder: &mut Decoder<'_>,
        rows: &mut Expression,
    ) -> Result<(), Error> {
        if self.layout.is_by_gene() && self.column_of(line.number) == LEFT_OUT {
            rows.ends.push(rows.values.len());
            return Ok(());
        }
        decoder.push(line, rows).map_err(|index| {
            let [line_is, index_is] =
                if self.layout.is_by_gene() { ["gene", "cell"] } else { ["cell", "gene"] };
            let cause = format!(
                "{line_is} {} has {index_is} {index}, but there are {}",
                line.number, decoder.width
            );
            Error::invalid(&self.path, format!("{}/indices: {cause}", self.name))
        })
    }

    /// Hands over the lines of some ranges in order, verified, each after its range's position.
    pub(super) fn for_each_stored(
        &self,
        ranges: &[Range<usize>],
        access: Access,
        mut visit: impl FnMut(usize, Stored<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let verified = &mut |position, line: Stored<'_>| {
            self.verify(line).and_then(|()| visit(position, line))
        };
        match &self.layout {
            Layout::Dense(array) => stored::for_each_dense(array, ranges, access, verified),
            Layout::Sparse(sparse) => stored::for_each_sparse(sparse, ranges, access, verified),
            Layout::Table(columns) => stored::for_each_of_table(columns, ranges, verified),
            Layout::Spilled(_) => Err(self.invalid("it can be read only in whole bands".into())),
        }
    }

    /// In place of what `rows` had, whose memory is used again.
    fn read(&self, ranges: &[Range<usize>], rows: &mut Expression) -> Result<(), Error> {
        if let (Layout::Spilled(spill), [band]) = (&self.layout, ranges) {
            return spill.read_band(band).map(|band| *rows = band);
        }
        rows.clear();
        let mut decoder = self.decoder();
        self.for_each_stored(ranges, Access::Read, |_, line| self.decode(line, &mut decoder, rows))
    }

    /// Hands over every line as it is stored, in order, in windows that are read on the rayon pool.
    pub(super) fn for_each_window(
        &self,
        visit: impl FnMut(Range<usize>, &Expression) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.in_windows(|lines| vec![lines], visit)
    }

    /// The same in the order of the cells, for a layout whose lines are cells.
    pub(super) fn for_each_window_of_cells(
        &self,
        visit: impl FnMut(Range<usize>, &Expression) -> Result<(), Error>,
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
        mut visit: impl FnMut(Range<usize>, &Expression) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let windows = self.layout.windows(self.lines());
        let each = self.entries().div_ceil(windows.len().max(1)).max(1);
        let at_once = (MOST_AT_ONCE / each).clamp(1, 4 * rayon::current_num_threads());
        let read = |(window, rows): (&Range<usize>, &mut Expression)| {
            self.read(&ranges_of(window.clone()), rows)
        };
        let mut all_rows = vec![Expression::default(); at_once];
        for group in windows.chunks(at_once) {
            let outcomes: Vec<_> = group.par_iter().zip(&mut all_rows).map(read).collect();
            for ((window, rows), outcome) in group.iter().zip(&all_rows).zip(outcomes) {
                outcome.and_then(|()| visit(window.clone(), rows))?;
            }
        }
        Ok(())
    }

    fn verify(&self, line: Stored<'_>) -> Result<(), Error> {
        let indices = line.indices.map_or(&[][..], |indices| indices.1);
        match &self.prepared {
            Some(store) if store.checksums[line.number] != row_checksum(indices, line.values.1) => {
                Err(self.invalid(format!(
                    "row {}: checksum mismatch; prepare the store again",
                    line.number
                )))
            }
            _ => Ok(()),
        }
    }
}
