use super::{Expression, Matrix, Part};
use crate::Error;

/// What is in a matrix.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// Its columns, which for `raw` are its own.
    pub genes: usize,
    /// How many values are not zero.
    pub nonzero: u64,
    /// The sum of all values, before they were rounded to `f32`.
    pub sum: f64,
    /// Whether every value is a whole number, and none negative.
    pub is_counts: bool,
    /// How it is stored, such as `CSR`.
    pub layout: &'static str,
    /// Why single cells cannot be read from the disk at speed, if they cannot.
    pub hindrance: Option<String>,
}

impl Matrix {
    pub(crate) fn summary(&self, mut progress: impl FnMut(u64, u64)) -> Result<Summary, Error> {
        let mut summary = Summary {
            genes: self.width,
            nonzero: 0,
            sum: 0.0,
            is_counts: true,
            layout: self.layout_name(),
            hindrance: self.parts.iter().find_map(Part::hindrance),
        };
        let total = self.parts.iter().map(Part::lines).sum::<usize>() as u64;
        let mut done = 0;
        for part in &self.parts {
            part.for_each_window(|lines, rows| {
                part.check_finite_lines(lines.start, rows)?;
                summary.nonzero += rows.nonzero() as u64;
                summary.sum += rows.sum();
                summary.is_counts &= rows.all().is_counts();
                done += lines.len() as u64;
                progress(done, total);
                Ok(())
            })?;
        }
        Ok(summary)
    }

    /// How many values are not zero. It takes a pass, unless the matrix is in memory.
    pub fn nonzero(&self) -> Result<usize, Error> {
        if let Some(held) = self.held.get() {
            return Ok(held.nonzero());
        }
        let mut nonzero = 0;
        for part in &self.parts {
            part.for_each_window(|_, rows| {
                nonzero += rows.nonzero();
                Ok(())
            })?;
        }
        Ok(nonzero)
    }

    fn layout_name(&self) -> &'static str {
        let first = self.parts[0].layout_name();
        if self.parts.iter().all(|part| part.layout_name() == first) { first } else { "mixed" }
    }
}

impl Part {
    fn layout_name(&self) -> &'static str {
        if self.prepared.is_some() {
            "prepared"
        } else if !self.is_sparse() {
            "dense"
        } else if self.layout.is_by_gene() {
            "CSC"
        } else {
            "CSR"
        }
    }

    /// Fails at the first value that is not finite in a window of stored lines.
    fn check_finite_lines(&self, first_line: usize, rows: &Expression) -> Result<(), Error> {
        for (line, entries) in (first_line..).zip(rows.lines()) {
            let Some((index, value)) = entries.first_not_finite(|_| true) else { continue };
            if self.layout.is_by_gene() {
                return Err(self.not_finite(index as usize, self.column_of(line), value));
            }
            let cell = (0..self.cells).find(|&cell| self.line_of(cell).start == line);
            return Err(self.not_finite(cell.unwrap_or(line), index, value));
        }
        Ok(())
    }
}
