//! Top-K attention, as `torch.topk` gives it, to a cache.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::Path;
use std::sync::mpsc::sync_channel;

use rayon::ThreadPoolBuilder;

use crate::npy::Npy;
use crate::rows::{Encoded, RowFormat};
use crate::{DeltaWriter, Error, WriterConfig};

/// How many entries a thread takes at a time: few enough that they stay in the processor's cache.
const WINDOW: usize = 1 << 14;
/// How many windows are encoded ahead of the writer, for each thread.
const AHEAD: usize = 16;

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
    let values = Npy::open(&values)?;
    let indices = Npy::open(&indices)?;
    let cells = tallow_files::read_lines(&cells)?;
    if config.gene_names.is_none() && genes.symlink_metadata().is_ok() {
        config.gene_names = Some(tallow_files::read_lines(&genes)?);
    }
    let shape = shape_of(folder, [&values.shape, &indices.shape], &cells, &config)?;
    let [_, genes, top_k] = shape;
    let arrays = [&values, &indices];
    let read = |cell: usize, rows: Range<usize>| {
        move || Window::of_npy(arrays, (cell * genes + rows.start) * top_k, rows.len() * top_k)
    };
    Import { input: folder, cell_names: &cells, shape }.run(read, out.as_ref(), config, progress)
}

/// Makes a cache from top-K arrays in any storage. An entry whose value is 0 or whose index is −1
/// is padding. `progress` gets the cells done and the cells in all. If `out` exists, it must be a
/// cache.
pub fn import(
    arrays: &mut impl TopKArrays,
    cell_names: &[String],
    out: impl AsRef<Path>,
    config: WriterConfig,
    progress: impl FnMut(usize, usize),
) -> Result<(), Error> {
    let input = arrays.path().to_owned();
    let shape = shape_of(&input, arrays.shapes(), cell_names, &config)?;
    let read = |cell, rows| {
        let both = arrays.rows(cell, rows);
        || {
            both.map(|[values, indices]| Window {
                values: values.into_iter().map(|value| value as f32).collect(),
                indices,
            })
        }
    };
    Import { input: &input, cell_names, shape }.run(read, out.as_ref(), config, progress)
}

fn shape_of(
    input: &Path,
    shapes: [&[usize]; 2],
    cell_names: &[String],
    config: &WriterConfig,
) -> Result<[usize; 3], Error> {
    let [cells, genes, top_k] = match shapes {
        [values @ &[cells, genes, top_k], indices] if values == indices && top_k > 0 => {
            [cells, genes, top_k]
        }
        [values, indices] => {
            let cause = format!(
                "values and indices must both be (cells, genes, K), but are {values:?} and {indices:?}"
            );
            return Err(Error::invalid(input, cause));
        }
    };
    let named_genes = config.gene_names.as_ref().map_or(genes, Vec::len);
    for (what, names, count) in [("cell", cell_names.len(), cells), ("gene", named_genes, genes)] {
        if names != count {
            return Err(Error::invalid(
                input,
                format!("there are {names} {what} names for {count} {what}s"),
            ));
        }
    }
    Ok([cells, genes, top_k])
}

struct Import<'a> {
    input: &'a Path,
    cell_names: &'a [String],
    /// Cells, genes and K.
    shape: [usize; 3],
}

/// Some rows of one cell, flat.
struct Window {
    values: Vec<f32>,
    indices: Vec<f64>,
}

impl Window {
    fn of_npy([values, indices]: [&Npy; 2], first: usize, count: usize) -> Result<Self, Error> {
        let (index_type, index_bytes) = indices.read(first, count)?;
        let (value_type, value_bytes) = values.read(first, count)?;
        let mut values = Vec::new();
        value_type.append_f32(&value_bytes, &mut values);
        Ok(Self { values, indices: index_type.decode(&index_bytes) })
    }
}

impl Import<'_> {
    /// `read` is called for each window in order, on this thread. The closure that it gives runs on
    /// any thread of a pool, while this thread writes.
    fn run<R: FnOnce() -> Result<Window, Error> + Send>(
        &self,
        mut read: impl FnMut(usize, Range<usize>) -> R,
        out: &Path,
        config: WriterConfig,
        progress: impl FnMut(usize, usize),
    ) -> Result<(), Error> {
        let [cells, genes, top_k] = self.shape;
        crate::directory::FORMAT.check_replaceable(out)?;
        let writer =
            DeltaWriter::create(out, genes, config).map_err(|error| self.naming_input(error))?;
        let format = writer.format;
        let window_rows = WINDOW.div_ceil(top_k);
        let mut windows = (0..cells).flat_map(|cell| {
            let first_rows = (0..genes).step_by(window_rows);
            first_rows.map(move |first| (cell, first..genes.min(first + window_rows)))
        });
        // A pool of its own, since this may be a forked process, or a thread of the global pool.
        let pool = ThreadPoolBuilder::new()
            .build()
            .map_err(|cause| Error::invalid(self.input, cause.to_string()))?;
        pool.in_place_scope_fifo(|scope| {
            let mut pending = VecDeque::new();
            let next = || {
                let room = AHEAD * pool.current_num_threads() - pending.len();
                for (cell, rows) in windows.by_ref().take(room) {
                    let (sender, receiver) = sync_channel(1);
                    let window = read(cell, rows.clone());
                    pending.push_back(receiver);
                    scope.spawn_fifo(move |_| {
                        let encoded = window()
                            .and_then(|window| self.encode(window, cell, rows.start, format));
                        let _ = sender.send(encoded);
                    });
                }
                pending.pop_front()?.recv().ok()
            };
            self.write(writer, std::iter::from_fn(next), genes.div_ceil(window_rows), progress)
        })
    }

    fn encode(
        &self,
        window: Window,
        cell: usize,
        first_row: usize,
        format: RowFormat,
    ) -> Result<Encoded, Error> {
        let top_k = self.shape[2];
        let name = &self.cell_names[cell];
        if let Some(index) = first_fraction(&window.indices) {
            return Err(Error::invalid(
                self.input,
                format!("cell {name:?} has the index {index}, which is no column"),
            ));
        }
        let mut encoder = format.encoder();
        let rows = window.values.chunks(top_k).zip(window.indices.chunks(top_k));
        for (row, (values, indices)) in (first_row..).zip(rows) {
            let entries = indices.iter().zip(values).map(|(&index, &value)| (index as i64, value));
            let bad_row =
                |cause| Error::BadRow { path: self.input.into(), cell: name.clone(), row, cause };
            encoder
                .push(entries.filter(|&(index, value)| index != -1 && value != 0.0))
                .map_err(bad_row)?;
        }
        Ok(encoder.encoded)
    }

    fn write(
        &self,
        mut writer: DeltaWriter,
        mut windows: impl Iterator<Item = Result<Encoded, Error>>,
        windows_per_cell: usize,
        mut progress: impl FnMut(usize, usize),
    ) -> Result<(), Error> {
        for (done, name) in (1..).zip(self.cell_names) {
            let mut cell = writer.cell(name).map_err(|error| self.naming_input(error))?;
            for rows in windows.by_ref().take(windows_per_cell) {
                cell.add_rows(&rows?).map_err(|error| self.naming_input(error))?;
            }
            cell.finish().map_err(|error| self.naming_input(error))?;
            progress(done, self.cell_names.len());
        }
        writer.finish()
    }

    /// The writer's errors name the cache. A bad row or name is the input's fault, so this names
    /// the input.
    fn naming_input(&self, error: Error) -> Error {
        match error {
            Error::BadRow { cell, row, cause, .. } => {
                Error::BadRow { path: self.input.into(), cell, row, cause }
            }
            Error::Invalid { cause, .. } => Error::invalid(self.input, cause),
            other => other,
        }
    }
}

fn first_fraction(numbers: &[f64]) -> Option<f64> {
    // Adding this rounds a small number to a whole one, in a scan that vectorises.
    const ROUNDER: f64 = (3u64 << 51) as f64;
    let are_whole =
        numbers.iter().fold(true, |all, &number| all & (number + ROUNDER - ROUNDER == number));
    if are_whole {
        None
    } else {
        numbers.iter().copied().find(|&number| number as i64 as f64 != number)
    }
}
