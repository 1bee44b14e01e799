//! Whether a matrix is held in memory, and how it gets there.

use bytesize::ByteSize;

use super::{Expression, Matrix, Part};
use crate::Error;

const DEFAULT_BUDGET_BYTES: u64 = 256 << 20;
const ENTRY_BYTES: u64 = 8;
/// Decoding fewer values than this for each cell costs little, whatever the cell has.
const HARMLESS_ENTRIES: usize = 1 << 13;
const REMEDY: &str = "run `tallow cells prepare` once and use its store, or raise `memory`";

/// The memory that matrices may still take.
pub(crate) struct Budget {
    left_bytes: u64,
    /// Only a budget that the user has set is never exceeded.
    is_set: bool,
}

impl Budget {
    pub(crate) fn new(bytes: Option<u64>) -> Self {
        Self { left_bytes: bytes.unwrap_or(DEFAULT_BUDGET_BYTES), is_set: bytes.is_some() }
    }

    /// Takes off what a matrix already holds.
    pub(crate) fn count(&mut self, matrix: &Matrix) {
        let entries = matrix.held.get().map_or(0, Expression::nonzero) as u64;
        self.left_bytes = self.left_bytes.saturating_sub(entries * ENTRY_BYTES);
    }
}

impl Matrix {
    /// Loads the matrix if it fits, and otherwise says so if the disk will be slow.
    pub(crate) fn hold_within(self, budget: &Budget) -> Result<Self, Error> {
        let most_entries = (budget.left_bytes / ENTRY_BYTES) as usize;
        let hindered = self.parts.iter().find_map(|part| Some((part, part.hindrance()?)));
        // Only a pass tells how many of a dense matrix's values are zero.
        let may_fit = self.entries() <= most_entries
            || (hindered.is_some() && self.sparse_entries() <= most_entries);
        let mut held = if may_fit { self.load_at_most(most_entries)? } else { None };
        if let Some((part, hindrance)) = hindered.filter(|_| held.is_none()) {
            let left = ByteSize(budget.left_bytes);
            let warn = |part: &Part, text| log::warn!("{}", part.invalid(text));
            match self.parts.iter().find(|part| part.layout.is_by_gene()) {
                None => warn(part, format!("it does not fit in {left}, and {hindrance}; {REMEDY}")),
                Some(part) => {
                    let problem = format!("it does not fit in {left}, and {BY_GENE}");
                    if budget.is_set {
                        return Err(part.invalid(format!("{problem}; {REMEDY}")));
                    }
                    warn(part, format!("{problem}, so it is held all the same; {REMEDY}"));
                    held = Some(self.load()?);
                }
            }
        }
        Ok(Self { held: held.map(Into::into).unwrap_or_default(), ..self })
    }

    /// Maps the files of a matrix that is not held, if it has at most so many bytes.
    pub(crate) fn map_within(mut self, most_bytes: u64) -> Self {
        let mut arrays: Vec<_> =
            self.parts.iter_mut().flat_map(|part| part.layout.arrays()).collect();
        let bytes = arrays.iter().map(|array| array.rows().saturating_mul(array.row_bytes()));
        if self.held.get().is_none() && bytes.fold(0, usize::saturating_add) as u64 <= most_bytes {
            arrays.iter_mut().for_each(|array| array.map());
        }
        self
    }

    /// The whole matrix, which is kept from here on.
    pub(crate) fn hold(&self) -> Result<&Expression, Error> {
        if let Some(held) = self.held.get() {
            return Ok(held);
        }
        let loaded = self.load()?;
        Ok(self.held.get_or_init(|| loaded))
    }

    pub(crate) fn load(&self) -> Result<Expression, Error> {
        self.load_at_most(usize::MAX)?.ok_or_else(|| self.parts[0].too_large())
    }

    fn load_at_most(&self, most_entries: usize) -> Result<Option<Expression>, Error> {
        if let [part] = &self.parts[..]
            && part.layout.is_by_gene()
        {
            return part.load_by_gene().map(Some);
        }
        let Some(mut whole) = Expression::with_room(self.sparse_entries()) else { return Ok(None) };
        let mut is_too_large = false;
        let outcome = self.for_each_window(|_, rows| {
            is_too_large = whole.nonzero() + rows.nonzero() > most_entries;
            if is_too_large {
                return Err(self.parts[0].too_large());
            }
            whole.append(rows);
            Ok(())
        });
        if is_too_large { Ok(None) } else { outcome.map(|()| Some(whole)) }
    }

    fn entries(&self) -> usize {
        self.parts.iter().map(Part::entries).fold(0, usize::saturating_add)
    }

    fn sparse_entries(&self) -> usize {
        self.parts
            .iter()
            .filter(|part| part.is_sparse())
            .map(Part::entries)
            .fold(0, usize::saturating_add)
    }
}

const BY_GENE: &str = "it is stored by gene (CSC), so a single cell cannot be read";

impl Part {
    pub(super) fn hindrance(&self) -> Option<String> {
        let decoded = self.layout.least_entries();
        let wanted = self.entries() / self.cells.max(1);
        if self.layout.is_by_gene() {
            return Some(BY_GENE.into());
        }
        (decoded > HARMLESS_ENTRIES.max(wanted.saturating_mul(4))).then(|| {
            format!(
                "its chunks are large, so {decoded} values are decoded to read a cell's {wanted}"
            )
        })
    }

    /// For a moment it takes twice its memory.
    pub(super) fn load_by_gene(&self) -> Result<Expression, Error> {
        let mut columns = Expression::with_room(self.entries()).ok_or_else(|| self.too_large())?;
        self.for_each_window(|_, window| {
            columns.append(window);
            Ok(())
        })?;
        let of_gene = |gene: usize| {
            let column = self.column_of(gene);
            columns.line(gene).entries().map(move |(cell, value)| (cell as usize, column, value))
        };
        let rows = Expression::of_entries(self.cells, (0..self.width).flat_map(of_gene));
        Ok(Expression { rounding: columns.rounding, ..rows.ok_or_else(|| self.too_large())? })
    }

    pub(super) fn too_large(&self) -> Error {
        self.invalid("there is too little memory to hold it; run `tallow cells prepare` once and use its store".into())
    }
}
