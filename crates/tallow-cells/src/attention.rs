//! Top-K attention in an HDF5 file, to a delta cache.

use std::ops::Range;
use std::path::Path;

use derive_setters::Setters;
use tallow_anndata::internal::{Array, Container, Hdf5};
use tallow_delta::{TopKArrays, WriterConfig};

use crate::Error;

/// The datasets of an HDF5 file of top-K attention.
#[derive(Clone, Debug, PartialEq, Eq, Setters)]
#[setters(prefix = "with_", strip_option)]
#[non_exhaustive]
pub struct Hdf5Names {
    /// (cells, genes, K). Default `values`.
    #[setters(into)]
    pub values: String,
    /// Their columns, of the same shape. Default `indices`.
    #[setters(into)]
    pub indices: String,
    /// The cells' names. Default `cells`.
    #[setters(into)]
    pub cells: String,
    /// The genes' names. Default: `genes` if the file has it.
    #[setters(into)]
    pub genes: Option<String>,
}

impl Default for Hdf5Names {
    fn default() -> Self {
        Self {
            values: "values".into(),
            indices: "indices".into(),
            cells: "cells".into(),
            genes: None,
        }
    }
}

/// [`tallow_delta::import`] from an HDF5 file. Gene names in `config` win over the file's.
pub fn import_hdf5(
    path: impl AsRef<Path>,
    names: &Hdf5Names,
    out: impl AsRef<Path>,
    mut config: WriterConfig,
    progress: impl FnMut(usize, usize),
) -> Result<(), Error> {
    let file = Hdf5::open(path.as_ref())?;
    let mut arrays = Arrays {
        path: file.path(),
        values: Window::new(open_dataset(&file, &names.values)?),
        indices: Window::new(open_dataset(&file, &names.indices)?),
    };
    if config.gene_names.is_none() {
        if let Some(name) = &names.genes {
            config.gene_names = Some(read_names(&file, name)?);
        } else if file.is_array("genes") {
            config.gene_names = Some(read_names(&file, "genes")?);
        }
    }
    let cells = read_names(&file, &names.cells)?;
    Ok(tallow_delta::import(&mut arrays, &cells, out, config, progress)?)
}

fn open_dataset(file: &Hdf5, name: &str) -> Result<Array, Error> {
    if !file.is_array(name) {
        return Err(Error::missing(file.path(), "dataset", name, &file.members("")?));
    }
    Ok(file.array(name)?)
}

fn read_names(file: &Hdf5, name: &str) -> Result<Vec<String>, Error> {
    let list = open_dataset(file, name)?;
    Ok(list.texts(0..list.rows())?.into_iter().flatten().collect())
}

struct Arrays<'a> {
    path: &'a Path,
    values: Window,
    indices: Window,
}

/// An array of (cells, genes, K), with the bytes of the cells that were read last.
struct Window {
    array: Array,
    cells: Range<usize>,
    bytes: Vec<u8>,
}

impl Window {
    /// Chunks that span many cells are inflated again rather than held beyond this.
    const MOST_BYTES: usize = 24 << 20;

    fn new(array: Array) -> Self {
        Self { array, cells: 0..0, bytes: Vec::new() }
    }

    /// Some genes' rows of one cell, flat.
    fn rows(&mut self, cell: usize, rows: Range<usize>) -> Result<Vec<f64>, Error> {
        let numbers = self.array.number_type()?;
        let genes = self.array.shape[1];
        let row_bytes = self.array.shape[2].saturating_mul(numbers.bytes());
        if !self.cells.contains(&cell) {
            let count = (Self::MOST_BYTES / genes.saturating_mul(row_bytes))
                .clamp(1, self.array.least_rows());
            self.cells = cell..self.array.rows().min(cell + count);
            // The old bytes are freed first, so that the two are never held together.
            self.bytes = Vec::new();
            self.bytes = self.array.bytes(self.cells.clone())?;
        }
        let first = (cell - self.cells.start) * genes + rows.start;
        Ok(numbers.decode(&self.bytes[first * row_bytes..][..rows.len() * row_bytes]))
    }
}

impl TopKArrays for Arrays<'_> {
    fn path(&self) -> &Path {
        self.path
    }

    fn shapes(&self) -> [&[usize]; 2] {
        [&self.values.array.shape, &self.indices.array.shape]
    }

    fn rows(
        &mut self,
        cell: usize,
        rows: Range<usize>,
    ) -> Result<[Vec<f64>; 2], tallow_delta::Error> {
        let values =
            self.values.rows(cell, rows.clone()).map_err(|error| in_file(self.path, error))?;
        let indices = self.indices.rows(cell, rows).map_err(|error| in_file(self.path, error))?;
        Ok([values, indices])
    }
}

/// A reader's error as the importer's, which names the file once.
fn in_file(path: &Path, error: Error) -> tallow_delta::Error {
    let cause = match error {
        Error::Invalid { cause, .. } => cause,
        other => other.to_string(),
    };
    tallow_delta::Error::Invalid { path: path.into(), cause }
}
