//! How one file stores a matrix. A *line* is what it stores together: a cell's row, or in CSC a
//! gene's column.

use std::ops::Range;

use serde_json::Value;

use super::spill::Spill;
use crate::Error;
use crate::anndata::Frame;
use crate::container::{Array, Container};

/// About how many values one thread reads at a time.
const WINDOW: usize = 1 << 17;
/// Larger chunks are decoded more than once rather than held whole.
const MOST_IN_WINDOW: usize = 1 << 26;
/// Indices may repeat, so a line may be longer than the matrix is wide, up to this.
const ALWAYS_PLAUSIBLE_ENTRIES: usize = 1 << 22;

pub(super) enum Layout {
    Dense(Array),
    Sparse(Box<Sparse>),
    /// A data frame, with an array for each column.
    Table(Vec<Array>),
    Spilled(Spill),
}

pub(super) struct Sparse {
    pub(super) is_by_gene: bool,
    /// Each line's first entry, and last the total.
    pub(super) starts: Vec<usize>,
    pub(super) indices: Array,
    pub(super) data: Array,
}

impl Layout {
    /// With its width, which must be `genes` if those are known.
    pub(super) fn open(
        file: &dyn Container,
        name: &str,
        cells: usize,
        genes: Option<usize>,
    ) -> Result<(Self, usize), Error> {
        let width_of = |shape: &[usize]| match (shape, genes) {
            (&[rows, width], _)
                if rows == cells && genes.unwrap_or(width.min(1 << 24)) == width =>
            {
                Ok(width)
            }
            (&[rows], None) if rows == cells => Ok(1),
            _ => {
                let columns =
                    genes.map_or("up to 2²⁴ columns".into(), |genes| format!("{genes} genes"));
                Err(file.invalid(
                    name,
                    format!("its shape is {shape:?}, but there are {cells} cells and {columns}"),
                ))
            }
        };
        if !file.is_group(name) {
            let array = match name.strip_prefix("obsm/").filter(|_| file.is_array("obsm")) {
                Some(field) => file.array("obsm")?.into_field(field)?,
                None => file.array(name)?,
            };
            let width = width_of(&array.shape)?;
            array.number_type()?;
            return Ok((Self::Dense(array), width));
        }
        let attributes = file.attributes(name)?;
        let either = |new: &str, old: &str| attributes.get(new).or(attributes.get(old));
        let is_by_gene = match either("encoding-type", "h5sparse_format").and_then(Value::as_str) {
            Some("csr_matrix" | "csr") => false,
            Some("csc_matrix" | "csc") => true,
            Some("dataframe") if genes.is_none() => return Self::open_table(file, name, cells),
            kind => {
                let kind = kind.unwrap_or("not stated");
                return Err(
                    file.invalid(name, format!("its encoding is {kind}, not CSR, CSC or dense"))
                );
            }
        };
        let shape = either("shape", "h5sparse_shape").cloned().unwrap_or_default();
        let width = width_of(&serde_json::from_value::<Vec<_>>(shape).unwrap_or_default())?;
        let sides = if is_by_gene { [width, cells] } else { [cells, width] };
        Ok((Self::Sparse(Sparse::open(file, name, sides, is_by_gene)?.into()), width))
    }

    fn open_table(file: &dyn Container, name: &str, cells: usize) -> Result<(Self, usize), Error> {
        let frame = Frame::open(file, name)?;
        let numbers = |column: &String| {
            let array = frame.column_of(column, cells)?.into_numbers();
            array.ok_or_else(|| {
                file.invalid(name, format!("its column {column:?} holds no plain numbers"))
            })
        };
        let columns = frame.columns.iter().map(numbers).collect::<Result<_, _>>()?;
        Ok((Self::Table(columns), frame.columns.len()))
    }

    /// Those that batches read, unless it is a table.
    pub(super) fn arrays(&mut self) -> Vec<&mut Array> {
        match self {
            Self::Dense(array) => vec![array],
            Self::Sparse(sparse) => vec![&mut sparse.indices, &mut sparse.data],
            Self::Table(_) | Self::Spilled(_) => Vec::new(),
        }
    }

    pub(super) fn is_by_gene(&self) -> bool {
        matches!(self, Self::Sparse(sparse) if sparse.is_by_gene)
    }

    /// How many values are stored before a line.
    pub(super) fn entries_before(&self, line: usize) -> usize {
        match self {
            Self::Dense(array) => line.saturating_mul(array.shape.get(1).copied().unwrap_or(1)),
            Self::Sparse(sparse) => sparse.starts[line],
            Self::Table(columns) => line * columns.len(),
            Self::Spilled(spill) => spill.starts[line],
        }
    }

    /// The fewest values that a read decodes.
    pub(super) fn least_entries(&self) -> usize {
        match self {
            Self::Dense(array) => self.entries_before(array.least_rows()),
            Self::Sparse(sparse) => sparse.data.least_rows().max(sparse.indices.least_rows()),
            Self::Table(columns) => columns.iter().map(Array::least_rows).sum(),
            Self::Spilled(_) => 0,
        }
    }

    /// All lines, in ranges that are worth a read.
    pub(super) fn windows(&self, lines: usize) -> Vec<Range<usize>> {
        let least = self.least_entries().max(1);
        let entries = match self {
            Self::Spilled(spill) => return spill.bands.clone(),
            // Its windows end within chunks, and those are decoded twice.
            Self::Sparse(_) => WINDOW.max(least.saturating_mul(16)),
            _ => WINDOW.next_multiple_of(least),
        };
        windows_of(lines, entries.min(MOST_IN_WINDOW), |line| self.entries_before(line))
    }
}

/// Ranges of lines, each the shortest that has so many entries.
pub(super) fn windows_of(
    lines: usize,
    entries: usize,
    entries_before: impl Fn(usize) -> usize,
) -> Vec<Range<usize>> {
    let mut windows = Vec::<Range<usize>>::new();
    for line in 0..lines {
        match windows.last_mut() {
            Some(window) if entries_before(line) - entries_before(window.start) < entries => {
                window.end += 1
            }
            _ => windows.push(line..line + 1),
        }
    }
    windows
}

impl Sparse {
    fn open(
        file: &dyn Container,
        name: &str,
        [lines, width]: [usize; 2],
        is_by_gene: bool,
    ) -> Result<Self, Error> {
        let part = |part: &str| {
            let mut array = file.array(&format!("{name}/{part}"))?;
            array.expect_every_chunk();
            array.check_list()?;
            array.number_type()?;
            Ok::<_, Error>(array)
        };
        let data = part("data")?;
        let indices = part("indices")?;
        let indptr = part("indptr")?;
        let stored = data.rows();
        if indices.rows() != stored {
            return Err(
                indices.invalid(format!("it has {} indices for {stored} values", indices.rows()))
            );
        }
        let starts = read_starts(&indptr, lines, stored)?;
        if starts[lines] < stored {
            return Err(indptr.invalid(format!("it ends at {} of {stored} values", starts[lines])));
        }
        let most = ALWAYS_PLAUSIBLE_ENTRIES.max(width);
        if let Some(line) = starts.windows(2).position(|bounds| bounds[1] - bounds[0] > most) {
            return Err(indptr.invalid(format!("line {line} is past the limit of {most} values")));
        }
        Ok(Self { is_by_gene, starts, indices, data })
    }

    pub(super) fn entries(&self, lines: &Range<usize>) -> Range<usize> {
        self.starts[lines.start]..self.starts[lines.end]
    }
}

fn read_starts(indptr: &Array, lines: usize, stored: usize) -> Result<Vec<usize>, Error> {
    let wrong =
        || indptr.invalid(format!("it must be {} numbers that rise from 0 to {stored}", lines + 1));
    if indptr.rows() != lines + 1 {
        return Err(wrong());
    }
    let mut starts = Vec::with_capacity(lines + 1);
    for rows in indptr.windows() {
        for start in indptr.numbers(rows)? {
            starts.push(
                Some(start as usize).filter(|&whole| whole as f64 == start).ok_or_else(wrong)?,
            );
        }
    }
    let is_sound = starts[0] == 0 && starts.is_sorted() && starts[lines] <= stored;
    if is_sound { Ok(starts) } else { Err(wrong()) }
}
