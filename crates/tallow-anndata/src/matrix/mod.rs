//! A matrix with a row for each cell, over all of a screen's files, on disk or in memory.
//!
//! A cell has the same entries either way, so code outside this module need not know where it is.

mod cells;
mod decoder;
mod expression;
mod layout;
mod memory;
mod part;
mod picker;
mod spill;
mod stored;
mod summary;
mod windows;

use std::path::Path;
use std::sync::OnceLock;

pub use self::expression::{Expression, Line};
pub(crate) use self::layout::check_claimed_width;
pub use self::memory::Budget;
use self::part::Part;
pub use self::picker::Picker;
pub use self::summary::Summary;
use crate::Error;
use crate::alignment::Alignment;
use crate::file::File;

/// A layer or an embedding, with a part in each of the screen's files.
pub struct Matrix {
    /// The number of columns.
    pub width: usize,
    parts: Vec<Part>,
    /// Each part's first cell, followed by the number of all cells.
    starts: Vec<usize>,
    /// The whole matrix, once it is in memory.
    held: OnceLock<Expression>,
}

impl Matrix {
    /// Opens a layer. `genes` must be that layer's.
    pub(crate) fn of_layer(
        files: &[File],
        genes: &Alignment,
        layer: Option<&str>,
    ) -> Result<Self, Error> {
        let mut parts = Vec::new();
        for (file, own_genes) in files.iter().zip(&genes.files) {
            let (name, _) = file.locate(layer)?;
            parts.push(Part::open(file, &name, Some(own_genes))?);
        }
        Ok(Self::new(parts, genes.names.len()))
    }

    /// Opens an entry of `obsm`, which every file must have, with the same width.
    pub(crate) fn of_embedding(files: &[File], name: &str) -> Result<Self, Error> {
        let mut parts = Vec::<Part>::new();
        for file in files {
            let there = file.embeddings()?;
            if !there.iter().any(|known| known == name) {
                return Err(Error::missing(file.path(), "embedding", name, &there));
            }
            let part = Part::open(file, &format!("obsm/{name}"), None)?;
            part.check_room()?;
            if let Some(first) = parts.first()
                && first.width != part.width
            {
                let cause = format!(
                    "it has {} columns, but {} in {}",
                    part.width,
                    first.width,
                    first.path.display()
                );
                return Err(part.invalid(cause));
            }
            parts.push(part);
        }
        let width = parts[0].width;
        Ok(Self::new(parts, width))
    }

    fn new(parts: Vec<Part>, width: usize) -> Self {
        let mut starts = vec![0];
        for (before, part) in parts.iter().enumerate() {
            starts.push(starts[before] + part.cells);
        }
        Self { width, parts, starts, held: OnceLock::new() }
    }

    /// Fails if a Zarr chunk is missing that cannot have been all fill.
    pub(crate) fn check_chunks(&self) -> Result<(), Error> {
        self.parts.iter().try_for_each(|part| part.layout.check_chunks(part.width))
    }

    pub(crate) fn cells(&self) -> usize {
        self.starts[self.parts.len()]
    }

    /// The whole matrix, if it is in memory.
    pub fn held(&self) -> Option<&Expression> {
        self.held.get()
    }

    /// Whether any file stores it as a sparse matrix.
    pub fn is_sparse(&self) -> bool {
        self.parts.iter().any(Part::is_sparse)
    }

    /// Calls `visit` with each window of cells in order, and with the number of the window's first cell.
    /// A part that is stored by gene is loaded whole, unless it has been [spilled](Self::spill).
    pub fn for_each_window<E: From<Error>>(
        &self,
        mut visit: impl FnMut(usize, &Expression) -> Result<(), E>,
    ) -> Result<(), E> {
        if let Some(held) = self.held.get() {
            return visit(0, held);
        }
        for (part, &start) in self.parts.iter().zip(&self.starts) {
            if part.layout.is_by_gene() {
                visit(start, &part.load_by_gene()?)?
            } else {
                part.for_each_window_of_cells(|cells, rows| visit(start + cells.start, rows))?
            }
        }
        Ok(())
    }

    /// Sorts what is stored by gene into files in `scratch`, for passes in little memory.
    pub fn spill(&mut self, scratch: &Path) -> Result<(), Error> {
        for (number, part) in self.parts.iter_mut().enumerate() {
            if part.layout.is_by_gene() {
                part.spill(&scratch.join(number.to_string()))?;
            }
        }
        Ok(())
    }

    /// Fails at the first value of these cells, in a gene that `is_used`, that is not finite.
    pub fn check_finite(
        &self,
        whole: &Expression,
        cells: impl Iterator<Item = usize>,
        is_used: impl Fn(u32) -> bool,
    ) -> Result<(), Error> {
        for cell in cells {
            self.check_finite_line(cell, whole.line(cell), &is_used)?;
        }
        Ok(())
    }

    /// As [`check_finite`](Self::check_finite), for one cell whose entries are at hand.
    pub fn check_finite_line(
        &self,
        cell: usize,
        line: Line<'_>,
        is_used: impl Fn(u32) -> bool,
    ) -> Result<(), Error> {
        let Some((gene, value)) = line.first_not_finite(is_used) else { return Ok(()) };
        Err(self.not_finite(cell, gene, value))
    }

    /// The error for a value that is not finite, or that preprocessing would make so.
    pub fn not_finite(&self, cell: usize, gene: u32, value: f32) -> Error {
        let number = self.part_of(cell);
        self.parts[number].not_finite(cell - self.starts[number], gene, value)
    }

    /// The error for a cell that a second pass finds different.
    pub fn changed(&self, cell: usize) -> Error {
        self.parts[self.part_of(cell)].invalid("it has changed while it was being read".into())
    }

    fn part_of(&self, cell: usize) -> usize {
        self.starts[1..].partition_point(|&end| end <= cell)
    }
}
