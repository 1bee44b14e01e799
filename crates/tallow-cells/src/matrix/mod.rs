//! A matrix with a row for each cell, over all of a screen's files, on disk or in memory.
//!
//! Both give a cell the same entries, so that nothing above this module knows which it is.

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

use std::path::Path;
use std::sync::OnceLock;

pub use self::expression::Expression;
pub(crate) use self::expression::Line;
use self::layout::Layout;
pub(crate) use self::memory::Budget;
use self::part::Part;
pub(crate) use self::picker::Picker;
use self::spill::Spill;
pub use self::summary::Summary;
use crate::{AnnData, Error};

pub(crate) struct Matrix {
    pub(crate) width: usize,
    parts: Vec<Part>,
    /// Each part's first cell, and last the total.
    starts: Vec<usize>,
    held: OnceLock<Expression>,
}

impl Matrix {
    /// `data` has that layer's genes. No value is read yet.
    pub(crate) fn of_layer(data: &AnnData, layer: Option<&str>) -> Result<Self, Error> {
        let parts =
            data.parts().map(|(file, genes)| Part::open(file, &file.locate(layer)?.0, Some(genes)));
        Ok(Self::new(parts.collect::<Result<_, _>>()?, data.gene_names().len()))
    }

    pub(crate) fn of_embedding(data: &AnnData, name: &str) -> Result<Self, Error> {
        let mut parts = Vec::<Part>::new();
        for (file, _) in data.parts() {
            let there = file.embeddings()?;
            if !there.iter().any(|known| known == name) {
                return Err(Error::missing(file.path(), "embedding", name, &there));
            }
            let part = Part::open(file, &format!("obsm/{name}"), None)?;
            if let Some(first) = parts.first().filter(|first| first.width != part.width) {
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

    pub(crate) fn cells(&self) -> usize {
        self.starts[self.parts.len()]
    }

    pub(crate) fn held(&self) -> Option<&Expression> {
        self.held.get()
    }

    pub(crate) fn is_sparse(&self) -> bool {
        self.parts.iter().any(Part::is_sparse)
    }

    /// Hands over all cells in order, some at a time, after the first one's number. A part that is
    /// stored by gene is loaded whole, unless it has been [spilled](Self::spill).
    pub(crate) fn for_each_window(
        &self,
        mut visit: impl FnMut(usize, &Expression) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if let Some(held) = self.held.get() {
            return visit(0, held);
        }
        for (part, &start) in self.parts.iter().zip(&self.starts) {
            match part.layout.is_by_gene() {
                true => visit(start, &part.load_by_gene()?)?,
                false => {
                    part.for_each_window_of_cells(|cells, rows| visit(start + cells.start, rows))?
                }
            }
        }
        Ok(())
    }

    /// Sorts what is stored by gene into files in `scratch`, for passes in little memory.
    pub(crate) fn spill(&mut self, scratch: &Path) -> Result<(), Error> {
        for (number, part) in self.parts.iter_mut().enumerate() {
            if part.layout.is_by_gene() {
                part.layout =
                    Layout::Spilled(Spill::write(part, &scratch.join(number.to_string()))?);
            }
        }
        Ok(())
    }

    /// Fails at the first value of these cells, in a gene that `is_used`, that is not finite.
    pub(crate) fn check_finite(
        &self,
        whole: &Expression,
        mut cells: impl Iterator<Item = usize>,
        is_used: impl Fn(u32) -> bool,
    ) -> Result<(), Error> {
        cells.try_for_each(|cell| self.check_finite_line(cell, whole.line(cell), &is_used))
    }

    pub(crate) fn check_finite_line(
        &self,
        cell: usize,
        line: Line<'_>,
        is_used: impl Fn(u32) -> bool,
    ) -> Result<(), Error> {
        let Some((gene, value)) = line.first_not_finite(is_used) else { return Ok(()) };
        Err(self.not_finite(cell, gene, value))
    }

    pub(crate) fn not_finite(&self, cell: usize, gene: u32, value: f32) -> Error {
        let number = self.part_of(cell);
        self.parts[number].not_finite(cell - self.starts[number], gene, value)
    }

    pub(crate) fn changed(&self, cell: usize) -> Error {
        self.parts[self.part_of(cell)].invalid("it has changed while it was being read".into())
    }

    fn part_of(&self, cell: usize) -> usize {
        self.starts[1..].partition_point(|&end| end <= cell)
    }
}
