//! One file's part of a matrix, read by lines.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use tallow_files::Upcoming;

use super::decoder::{Decoder, Stored};
use super::layout::{Layout, MOST_IN_WINDOW};
use super::spill::SpillWriter;
use super::{Expression, stored};
use crate::Error;
use crate::alignment::{GenesOfFile, LEFT_OUT};
use crate::container::Access;
use crate::file::File;
use crate::store::row_checksum;

/// The most values that all threads of a pass read at once, unless one window has more.
const MOST_AT_ONCE: usize = 1 << 24;
/// Decoding fewer values than this to read a cell costs little, however few the cell has.
const HARMLESS_ENTRIES: usize = 1 << 13;
/// Why a CSC matrix must be in memory.
pub(super) const BY_GENE: &str = "it is stored by gene (CSC), so a single cell cannot be read";

pub(super) struct Part {
    pub(super) layout: Layout,
    pub(super) cells: usize,
    /// The number of columns in the file.
    pub(super) width: usize,
    /// For each of the file's genes, its column in the screen. `None` if the file and the screen
    /// have the same columns.
    pub(super) columns: Option<Arc<[u32]>>,
    pub(super) prepared: Option<Prepared>,
    pub(super) path: PathBuf,
    pub(super) name: String,
}

/// What a store adds to a matrix.
pub(super) struct Prepared {
    /// Each cell's row.
    pub(super) rows: Arc<[u32]>,
    /// Each row's checksum.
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

    /// Fails if the process has no memory for the least that a read decodes.
    pub(super) fn check_room(&self) -> Result<(), Error> {
        /// An entry is held as stored bytes, as a decoded number, and as its column's index.
        const BYTES_PER_ENTRY: u64 = 16;

        let entries = self.layout.least_entries().min(self.entries()).min(MOST_IN_WINDOW);
        if tallow_files::Room::claim(entries as u64 * BYTES_PER_ENTRY).is_some() {
            return Ok(());
        }
        Err(self.invalid(format!(
            "a read decodes {entries} values, and this process has no memory for them; store it in smaller chunks"
        )))
    }

    pub(super) fn lines(&self) -> usize {
        if self.layout.is_by_gene() { self.width } else { self.cells }
    }

    /// The values that are stored, zeros included.
    pub(super) fn entries(&self) -> usize {
        self.layout.entries_before(self.lines())
    }

    /// The line that holds a cell, as a range of one.
    pub(super) fn line_of(&self, cell: usize) -> Range<usize> {
        let row = self.prepared.as_ref().map_or(cell, |store| store.rows[cell] as usize);
        row..row + 1
    }

    /// The screen's column for one of the file's genes.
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
        if self.layout.is_by_gene() {
            Decoder::new(self.cells, None, true)
        } else {
            Decoder::new(self.width, self.columns.as_deref(), self.prepared.is_none())
        }
    }

    /// Decodes a line, and appends it to `rows`.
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
            let entry = if self.layout.is_by_gene() {
                format!("gene {} has cell {index}", line.number)
            } else {
                format!("cell {} has gene {index}", line.number)
            };
            let cause = format!("{}/indices: {entry}, but there are {}", self.name, decoder.width);
            Error::invalid(&self.path, cause)
        })
    }

    /// Calls `visit` with each line of some ranges, in order, and with the position of the line's range
    /// among them. A store's lines are verified first.
    pub(super) fn for_each_stored(
        &self,
        ranges: &[Range<usize>],
        access: Access,
        mut visit: impl FnMut(usize, Stored<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if let Some(store) = &self.prepared {
            let checksums = ranges.iter().map(|lines| &store.checksums[lines.clone()]);
            Upcoming::find_pages(checksums.map(bytemuck::cast_slice).map(Upcoming));
        }
        let verified = &mut |position, line: Stored<'_>| {
            self.verify(line)?;
            visit(position, line)
        };
        let outcome = match &self.layout {
            Layout::Dense(array) => stored::for_each_dense(array, ranges, access, verified),
            Layout::Sparse(sparse) => stored::for_each_sparse(sparse, ranges, access, verified),
            Layout::Table(columns) => stored::for_each_of_table(columns, ranges, verified),
            Layout::Spilled(_) => Err(self.invalid("it can be read only in whole bands".into())),
        };
        // A store's checksums already catch any change to the file. So its maps are checked only
        // after a failure, to name the cause.
        if access == Access::Mapped && (self.prepared.is_none() || outcome.is_err()) {
            self.check_maps(ranges)?;
        }
        outcome
    }

    fn check_maps(&self, ranges: &[Range<usize>]) -> Result<(), Error> {
        match &self.layout {
            Layout::Dense(array) => array.check_maps(ranges.iter().cloned()),
            Layout::Sparse(sparse) => {
                let entries = || ranges.iter().map(|lines| sparse.entries(lines));
                sparse.indices.check_maps(entries())?;
                sparse.data.check_maps(entries())
            }
            Layout::Table(_) | Layout::Spilled(_) => Ok(()),
        }
    }

    /// Decodes some ranges of lines into `rows`, replacing what it had and reusing its memory.
    fn read(&self, ranges: &[Range<usize>], rows: &mut Expression) -> Result<(), Error> {
        if let (Layout::Spilled(spill), [band]) = (&self.layout, ranges) {
            *rows = spill.read_band(band)?;
            return Ok(());
        }
        rows.clear();
        let mut decoder = self.decoder();
        self.for_each_stored(ranges, Access::Read, |_, line| self.decode(line, &mut decoder, rows))
    }

    /// Calls `visit` with each window of lines, in their stored order.
    pub(super) fn for_each_window(
        &self,
        visit: impl FnMut(Range<usize>, &Expression) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.in_windows(|lines| vec![lines], visit)
    }

    /// Calls `visit` with each window of cells, in the cells' order. The lines must be cells.
    pub(super) fn for_each_window_of_cells<E: From<Error>>(
        &self,
        visit: impl FnMut(Range<usize>, &Expression) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.prepared.is_some() {
            self.in_windows(|cells| cells.map(|cell| self.line_of(cell)).collect(), visit)
        } else {
            self.in_windows(|lines| vec![lines], visit)
        }
    }

    /// Reads several windows at a time on the rayon pool, and visits them in order. `ranges_of` gives
    /// the stored lines that make up a window.
    fn in_windows<E: From<Error>>(
        &self,
        ranges_of: impl Fn(Range<usize>) -> Vec<Range<usize>> + Sync,
        mut visit: impl FnMut(Range<usize>, &Expression) -> Result<(), E>,
    ) -> Result<(), E> {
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
                outcome?;
                visit(window.clone(), rows)?;
            }
        }
        Ok(())
    }

    /// Verifies a store's line by its checksum.
    fn verify(&self, line: Stored<'_>) -> Result<(), Error> {
        let Some(store) = &self.prepared else { return Ok(()) };
        let indices = line.indices.map_or(&[][..], |indices| indices.1);
        if store.checksums[line.number] != row_checksum(indices, line.values.1) {
            let cause = format!("row {}: checksum mismatch; prepare the store again", line.number);
            return Err(self.invalid(cause));
        }
        Ok(())
    }

    /// Why single cells cannot be read from the disk at speed, if they cannot.
    pub(super) fn hindrance(&self) -> Option<String> {
        if self.layout.is_by_gene() {
            return Some(BY_GENE.into());
        }
        let decoded = self.layout.least_entries();
        let wanted = self.entries() / self.cells.max(1);
        if decoded <= HARMLESS_ENTRIES.max(wanted.saturating_mul(4)) {
            return None;
        }
        Some(format!(
            "its chunks are large, so {decoded} values are decoded to read a cell's {wanted}, which \
             is {} times as many as a store would read",
            decoded / wanted.max(1)
        ))
    }

    /// Loads a part that is stored by gene, and turns it into rows. For a moment that takes twice the
    /// memory of the result.
    pub(super) fn load_by_gene(&self) -> Result<Expression, Error> {
        let mut columns = Expression::with_room(self.entries()).ok_or_else(|| self.too_large())?;
        self.for_each_window(|_, window| {
            columns.append(window);
            Ok(())
        })?;
        let entries_of_gene = |gene: usize| {
            let column = self.column_of(gene);
            columns.line(gene).entries().map(move |(cell, value)| (cell as usize, column, value))
        };
        let rows = Expression::of_entries(self.cells, (0..self.width).flat_map(entries_of_gene));
        Ok(Expression { rounding: columns.rounding, ..rows.ok_or_else(|| self.too_large())? })
    }

    /// Sorts a part that is stored by gene into a scratch file, from which it is read from then on.
    /// One pass counts each cell's entries, and a second writes them.
    pub(super) fn spill(&mut self, path: &Path) -> Result<(), Error> {
        let mut starts = vec![0; self.cells + 1];
        self.for_each_window(|_, columns| {
            for &cell in &columns.indices {
                starts[cell as usize + 1] += 1;
            }
            Ok(())
        })?;
        for cell in 0..self.cells {
            starts[cell + 1] += starts[cell];
        }

        let mut writer = SpillWriter::create(path, starts)?;
        self.for_each_window(|genes, columns| {
            for (gene, column) in genes.zip(columns.lines()) {
                for (cell, value) in column.entries() {
                    writer.push(cell, self.column_of(gene), value)?;
                }
            }
            Ok(())
        })?;
        self.layout = Layout::Spilled(writer.finish()?);
        Ok(())
    }

    pub(super) fn too_large(&self) -> Error {
        let cause = "there is too little memory to hold it; run `tallow cells prepare` once and use its store";
        self.invalid(cause.into())
    }
}
