//! How one file stores a matrix. A *line* is what it stores together: a cell's row, or in CSC a
//! gene's column.

use std::ops::Range;

use serde_json::Value;

use super::spill::Spill;
use super::windows::windows_of;
use crate::container::{Array, Container};
use crate::frame::Frame;
use crate::{Error, lost_chunks};

/// About how many values one thread reads at a time.
const WINDOW: usize = 1 << 17;
/// Larger chunks are decoded more than once rather than held whole.
pub(super) const MOST_IN_WINDOW: usize = 1 << 26;
/// Indices may repeat, so a line may be longer than the matrix is wide, up to this.
const ALWAYS_PLAUSIBLE_ENTRIES: usize = 1 << 22;
/// The most columns of an embedding. A store and a batch hold every one, zero or not.
const MOST_COLUMNS: usize = 1 << 20;

pub(super) enum Layout {
    Dense(Array),
    Sparse(Box<Sparse>),
    /// A data frame, with an array for each column.
    Table(Vec<Array>),
    /// A matrix that was stored by gene, and has been sorted by cell into a scratch file.
    Spilled(Spill),
}

pub(super) struct Sparse {
    pub(super) is_by_gene: bool,
    /// Each line's first entry, followed by the number of all entries: SciPy's `indptr`.
    pub(super) starts: Vec<usize>,
    indptr: Array,
    pub(super) indices: Array,
    pub(super) data: Array,
}

impl Layout {
    /// Opens a matrix, and gives it with its width. For a layer, `genes` is the width that it must
    /// have. For an embedding it is `None`.
    pub(super) fn open(
        file: &dyn Container,
        name: &str,
        cells: usize,
        genes: Option<usize>,
    ) -> Result<(Self, usize), Error> {
        let invalid = |cause: String| file.invalid(name, cause);
        if !file.is_group(name) {
            let array = open_dense(file, name)?;
            let width = width_of(&array.shape, cells, genes).map_err(invalid)?;
            array.number_type()?;
            return Ok((Self::Dense(array), width));
        }
        let attributes = file.attributes(name)?;
        let encoding = attributes.get("encoding-type").or(attributes.get("h5sparse_format"));
        let is_by_gene = match encoding.and_then(Value::as_str).unwrap_or("not stated") {
            "csr_matrix" | "csr" => false,
            "csc_matrix" | "csc" => true,
            "dataframe" if genes.is_none() => return Self::open_table(file, name, cells),
            other => {
                return Err(invalid(format!("its encoding is {other}, not CSR, CSC or dense")));
            }
        };
        let shape = attributes.get("shape").or(attributes.get("h5sparse_shape"));
        let shape: Vec<usize> =
            serde_json::from_value(shape.cloned().unwrap_or_default()).unwrap_or_default();
        let width = width_of(&shape, cells, genes).map_err(invalid)?;
        let sides = if is_by_gene { [width, cells] } else { [cells, width] };
        Ok((Self::Sparse(Sparse::open(file, name, sides, is_by_gene)?.into()), width))
    }

    fn open_table(file: &dyn Container, name: &str, cells: usize) -> Result<(Self, usize), Error> {
        let frame = Frame::open(file, name)?;
        let mut arrays = Vec::new();
        for column in &frame.columns {
            let Some(array) = frame.column_of(column, cells)?.into_numbers() else {
                return Err(
                    file.invalid(name, format!("its column {column:?} holds no plain numbers"))
                );
            };
            arrays.push(array);
        }
        Ok((Self::Table(arrays), frame.columns.len()))
    }

    /// Fails if a chunk is missing that cannot have been all fill.
    pub(super) fn check_chunks(&self, width: usize) -> Result<(), Error> {
        match self {
            Self::Dense(array) => lost_chunks::check_dense(array, width),
            Self::Sparse(sparse) => {
                lost_chunks::check_indptr(&sparse.indptr, sparse.data.rows())?;
                lost_chunks::check_sparse(&sparse.indices, &sparse.data, &sparse.starts)
            }
            Self::Table(columns) => {
                columns.iter().try_for_each(|column| lost_chunks::check_column(column, None))
            }
            Self::Spilled(_) => Ok(()),
        }
    }

    /// The arrays that are worth mapping into memory.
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
            // A chunk in which a window ends is decoded twice, so a window spans many chunks.
            Self::Sparse(_) => WINDOW.max(least.saturating_mul(16)),
            _ => WINDOW.next_multiple_of(least),
        };
        windows_of(lines, entries.min(MOST_IN_WINDOW), |line| self.entries_before(line))
    }
}

/// In anndata 0.6, `obsm` is one array of records, with a field for each embedding.
fn open_dense(file: &dyn Container, name: &str) -> Result<Array, Error> {
    match name.strip_prefix("obsm/") {
        Some(field) if file.is_array("obsm") => file.array("obsm")?.into_field(field),
        _ => file.array(name),
    }
}

/// Fails if an entry of `obsm` is an array that claims more columns than an embedding may have. Any
/// other fault is left until the entry is used.
pub(crate) fn check_claimed_width(file: &dyn Container, name: &str) -> Result<(), Error> {
    if !file.is_group(name)
        && let Ok(array) = open_dense(file, name)
        && let [_, width] = array.shape[..]
        && width > MOST_COLUMNS
    {
        return Err(
            file.invalid(name, format!("it claims {width} columns, and the limit is 2²⁰ columns"))
        );
    }
    Ok(())
}

/// The width of a matrix, if its shape fits the cells and the genes. An `Err` says how it does not.
fn width_of(shape: &[usize], cells: usize, genes: Option<usize>) -> Result<usize, String> {
    match (shape, genes) {
        (&[rows, width], Some(genes)) if rows == cells && width == genes => Ok(width),
        (&[rows, width], None) if rows == cells && width <= MOST_COLUMNS => Ok(width),
        (&[rows], None) if rows == cells => Ok(1),
        _ => {
            let columns =
                genes.map_or("up to 2²⁰ columns".into(), |genes| format!("{genes} genes"));
            Err(format!("its shape is {shape:?}, but there are {cells} cells and {columns}"))
        }
    }
}

impl Sparse {
    /// Opens the three arrays of CSR or CSC, and reads and checks `indptr`.
    fn open(
        file: &dyn Container,
        name: &str,
        [lines, width]: [usize; 2],
        is_by_gene: bool,
    ) -> Result<Self, Error> {
        let data = open_numbers(file, &format!("{name}/data"))?;
        let indices = open_numbers(file, &format!("{name}/indices"))?;
        let indptr = open_numbers(file, &format!("{name}/indptr"))?;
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
        Ok(Self { is_by_gene, starts, indptr, indices, data })
    }

    pub(super) fn entries(&self, lines: &Range<usize>) -> Range<usize> {
        self.starts[lines.start]..self.starts[lines.end]
    }
}

/// Opens one of a sparse matrix's lists.
fn open_numbers(file: &dyn Container, name: &str) -> Result<Array, Error> {
    let array = file.array(name)?;
    array.check_list()?;
    array.number_type()?;
    Ok(array)
}

/// Reads `indptr`, which must rise from 0 to at most the number of `stored` values.
fn read_starts(indptr: &Array, lines: usize, stored: usize) -> Result<Vec<usize>, Error> {
    let wrong =
        || indptr.invalid(format!("it must be {} numbers that rise from 0 to {stored}", lines + 1));
    if indptr.rows() != lines + 1 {
        return Err(wrong());
    }
    let mut starts = Vec::with_capacity(lines + 1);
    for rows in indptr.windows() {
        for start in indptr.numbers(rows)? {
            if start as usize as f64 != start {
                return Err(wrong());
            }
            starts.push(start as usize);
        }
    }
    let is_sound = starts[0] == 0 && starts.is_sorted() && starts[lines] <= stored;
    if is_sound { Ok(starts) } else { Err(wrong()) }
}
