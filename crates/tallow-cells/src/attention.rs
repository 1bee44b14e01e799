//! Top-K attention in an HDF5 file, to a delta cache.

use std::ops::Range;
use std::path::Path;

use derive_setters::Setters;
use tallow_delta::{TopKArrays, WriterConfig};

use crate::Error;
use crate::container::{Array, Container, Hdf5};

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
    let array = |name: &str| match file.is_array(name) {
        true => file.array(name),
        false => Err(Error::missing(file.path(), "dataset", name, &file.members("")?)),
    };
    let texts = |name: &str| {
        let list = array(name)?;
        Ok::<Vec<_>, Error>(list.texts(0..list.rows())?.into_iter().flatten().collect())
    };
    let window =
        |name: &str| array(name).map(|array| Window { array, cells: 0..0, bytes: Vec::new() });
    let mut arrays =
        Arrays { path: file.path(), both: [window(&names.values)?, window(&names.indices)?] };
    if config.gene_names.is_none() {
        config.gene_names = names
            .genes
            .as_deref()
            .or(Some("genes").filter(|name| file.is_array(name)))
            .map(texts)
            .transpose()?;
    }
    Ok(tallow_delta::import(&mut arrays, &texts(&names.cells)?, out, config, progress)?)
}

struct Arrays<'a> {
    path: &'a Path,
    both: [Window; 2],
}

/// The cells that were read last.
struct Window {
    array: Array,
    cells: Range<usize>,
    bytes: Vec<u8>,
}

impl Window {
    /// Chunks that span many cells are inflated again rather than held beyond this.
    const MOST_BYTES: usize = 24 << 20;

    fn rows(&mut self, cell: usize, rows: Range<usize>) -> Result<Vec<f64>, Error> {
        let (numbers, genes) = (self.array.number_type()?, self.array.shape[1]);
        let row_bytes = self.array.shape[2].saturating_mul(numbers.bytes());
        if !self.cells.contains(&cell) {
            let count = (Self::MOST_BYTES / genes.saturating_mul(row_bytes))
                .clamp(1, self.array.least_rows());
            (self.cells, self.bytes) = (cell..self.array.rows().min(cell + count), Vec::new());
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
        self.both.each_ref().map(|window| &window.array.shape[..])
    }

    fn rows(
        &mut self,
        cell: usize,
        rows: Range<usize>,
    ) -> Result<[Vec<f64>; 2], tallow_delta::Error> {
        let [values, indices] = self.both.each_mut().map(|window| {
            window.rows(cell, rows.clone()).map_err(|error| {
                let cause = if let Error::Invalid { cause, .. } = error {
                    cause
                } else {
                    error.to_string()
                };
                tallow_delta::Error::Invalid { path: self.path.into(), cause }
            })
        });
        Ok([values?, indices?])
    }
}
