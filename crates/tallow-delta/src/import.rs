//! Top-K attention, as `torch.topk` gives it, to a cache.

use std::ops::Range;
use std::path::Path;

use crate::npy::Npy;
use crate::{DeltaWriter, Error, WriterConfig};

/// How many entries are read at a time: few enough that their buffers stay in the processor's cache.
const WINDOW: usize = 1 << 13;

/// Two arrays of shape (cells, genes, K): values, and the columns that they stand in.
pub trait TopKArrays {
    /// Where they are, for messages.
    fn path(&self) -> &Path;

    /// The shapes of the values and of the indices.
    fn shapes(&self) -> [&[usize]; 2];

    /// The values and the indices of some rows of one cell, flat. Rows are asked for in order.
    fn rows(&mut self, cell: usize, rows: Range<usize>) -> Result<[Vec<f64>; 2], Error>;
}

/// Makes a cache from a folder that holds `values.npy` and `indices.npy`, both (cells, genes, K),
/// `cells.txt` with a name on each line, and perhaps `genes.txt` likewise. Otherwise as [`import`].
pub fn import_npy(
    folder: impl AsRef<Path>,
    out: impl AsRef<Path>,
    mut config: WriterConfig,
    progress: impl FnMut(usize, usize),
) -> Result<(), Error> {
    let folder = folder.as_ref();
    let [values, indices, cells, genes] = ["values.npy", "indices.npy", "cells.txt", "genes.txt"]
        .map(|name| tallow_files::in_any_case(folder, name));
    let (values, indices) = (Npy::open(&values)?, Npy::open(&indices)?);
    let cells = tallow_files::read_lines(&cells)?;
    if config.gene_names.is_none() && genes.symlink_metadata().is_ok() {
        config.gene_names = Some(tallow_files::read_lines(&genes)?);
    }
    import(&mut Folder { path: folder, values, indices }, &cells, out, config, progress)
}

/// Makes a cache from top-K arrays in any storage. An entry whose value is 0 or whose index is −1
/// is padding. `progress` gets the cells done and the cells in all. If `out` exists, it must be a
/// cache.
pub fn import(
    arrays: &mut impl TopKArrays,
    cell_names: &[String],
    out: impl AsRef<Path>,
    config: WriterConfig,
    mut progress: impl FnMut(usize, usize),
) -> Result<(), Error> {
    let path = arrays.path().to_owned();
    let [cells, genes, top_k] = match arrays.shapes() {
        [values @ &[cells, genes, top_k], indices] if values == indices && top_k > 0 => {
            [cells, genes, top_k]
        }
        [values, indices] => {
            let cause = format!(
                "values and indices must both be (cells, genes, K), but are {values:?} and {indices:?}"
            );
            return Err(Error::invalid(&path, cause));
        }
    };
    let named_genes = config.gene_names.as_ref().map_or(genes, Vec::len);
    for (what, names, count) in [("cell", cell_names.len(), cells), ("gene", named_genes, genes)] {
        if names != count {
            return Err(Error::invalid(
                &path,
                format!("there are {names} {what} names for {count} {what}s"),
            ));
        }
    }
    crate::directory::FORMAT.check_replaceable(out.as_ref())?;

    // What is wrong with a row is wrong in the input, so that is the file to name.
    let of_input = |error| match error {
        Error::BadRow { cell, row, cause, .. } => {
            Error::BadRow { path: path.clone(), cell, row, cause }
        }
        Error::Invalid { cause, .. } => Error::invalid(&path, cause),
        other => other,
    };
    let (mut writer, window) =
        (DeltaWriter::create(out, genes, config).map_err(of_input)?, WINDOW.div_ceil(top_k));
    for (number, name) in cell_names.iter().enumerate() {
        let mut cell = writer.cell(name).map_err(of_input)?;
        for first in (0..genes).step_by(window) {
            let [values, indices] = arrays.rows(number, first..genes.min(first + window))?;
            if let Some(index) = indices.iter().find(|&&index| index as i64 as f64 != index) {
                return Err(Error::invalid(
                    &path,
                    format!("cell {name:?} has the index {index}, which is no column"),
                ));
            }
            for (values, indices) in values.chunks(top_k).zip(indices.chunks(top_k)) {
                let entries =
                    indices.iter().zip(values).map(|(&index, &value)| (index as i64, value as f32));
                cell.sparse_row(entries.filter(|&(index, value)| index != -1 && value != 0.0))
                    .map_err(of_input)?;
            }
        }
        cell.finish().map_err(of_input)?;
        progress(number + 1, cells);
    }
    writer.finish()
}

struct Folder<'a> {
    path: &'a Path,
    values: Npy,
    indices: Npy,
}

impl TopKArrays for Folder<'_> {
    fn path(&self) -> &Path {
        self.path
    }

    fn shapes(&self) -> [&[usize]; 2] {
        [&self.values.shape, &self.indices.shape]
    }

    fn rows(&mut self, cell: usize, rows: Range<usize>) -> Result<[Vec<f64>; 2], Error> {
        let (genes, top_k) = (self.values.shape[1], self.values.shape[2]);
        let (first, count) = ((cell * genes + rows.start) * top_k, rows.len() * top_k);
        Ok([self.values.read(first, count)?, self.indices.read(first, count)?])
    }
}
