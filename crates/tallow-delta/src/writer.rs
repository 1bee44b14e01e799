use std::collections::HashSet;
use std::fmt::Display;
use std::io::Write;
use std::path::{Path, PathBuf};

use derive_setters::Setters;
use ndarray::ArrayView2;
use tallow_files::{AtomicFile, PathContext};

use crate::directory::{Cell, Directory, FORMAT, MAX_GENES};
use crate::rows::{Encoded, RowEncoder, RowFormat};
use crate::{Error, Precision};

/// What a cache keeps.
#[derive(Clone, Debug, Default, PartialEq, Setters)]
#[setters(prefix = "with_", strip_option)]
#[non_exhaustive]
pub struct WriterConfig {
    /// Keep only this many entries of each row, the largest by magnitude; among equals, the first
    /// columns. Default: all that are not zero.
    pub top_k: Option<usize>,
    /// How values are stored. Default f16.
    pub precision: Precision,
    /// The genes' names, by which a dataset finds its own genes in the cache. Default: none.
    #[setters(into)]
    pub gene_names: Option<Vec<String>>,
}

/// Writes a cache row by row. It appears at its path on [`finish`](Self::finish), whole, or never.
///
/// A cell that is refused is left out, and others can follow it.
#[derive(Debug)]
pub struct DeltaWriter {
    path: PathBuf,
    /// `None` after a failed write, which leaves the file's length unknown.
    file: Option<AtomicFile>,
    written: u64,
    pub(crate) format: RowFormat,
    directory: Directory,
    names: HashSet<String>,
}

impl DeltaWriter {
    /// Starts a cache of `genes` × `genes` matrices.
    pub fn create(
        path: impl AsRef<Path>,
        genes: usize,
        config: WriterConfig,
    ) -> Result<Self, Error> {
        let path = path.as_ref();
        let WriterConfig { top_k, precision, gene_names } = config;
        let invalid = |cause: String| Err(Error::invalid(path, cause));
        if !(1..=MAX_GENES).contains(&genes) {
            return invalid(format!("a cache has 1 to {MAX_GENES} genes, not {genes}"));
        }
        if let Some(names) = gene_names.as_ref().filter(|names| names.len() != genes) {
            return invalid(format!("there are {} gene names for {genes} genes", names.len()));
        }
        if top_k == Some(0) {
            return invalid("top_k must be at least 1".into());
        }
        let directory = Directory { genes, precision, gene_names, ..Directory::default() };
        let mut writer = Self {
            path: path.into(),
            file: Some(AtomicFile::create(path)?),
            written: 0,
            format: RowFormat::new(&directory, top_k),
            directory,
            names: HashSet::new(),
        };
        writer.write(&FORMAT.header())?;
        Ok(writer)
    }

    /// Adds a cell from its whole matrix.
    pub fn add_dense(&mut self, name: &str, matrix: ArrayView2<'_, f32>) -> Result<(), Error> {
        let mut cell = self.cell(name)?;
        matrix.outer_iter().try_for_each(|row| cell.dense_row(&row.to_vec()))?;
        cell.finish()
    }

    /// Starts a cell, whose rows then come one by one.
    pub fn cell(&mut self, name: &str) -> Result<CellWriter<'_>, Error> {
        if self.names.contains(name) {
            let cause = format!("cell {name:?} is there twice; make the names unique");
            return Err(Error::invalid(&self.path, cause));
        }
        Ok(CellWriter {
            name: name.into(),
            start: self.written,
            checksum: crc32fast::Hasher::new(),
            ends: Vec::new(),
            longest: 0,
            encoder: self.format.encoder(),
            writer: self,
        })
    }

    /// Puts the cache in place.
    pub fn finish(mut self) -> Result<(), Error> {
        self.write(&self.directory.encode())?;
        if let Some(file) = self.file {
            file.commit()?;
        }
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let Some(file) = &mut self.file else {
            return Err(Error::invalid(&self.path, "an earlier write failed"));
        };
        self.written += bytes.len() as u64;
        let outcome = file.write_all(bytes);
        if outcome.is_err() {
            self.file = None;
        }
        Ok(outcome.at(&self.path, "write")?)
    }
}

/// One cell's rows, first to last. Dropped before [`finish`](Self::finish), it adds no cell.
#[derive(Debug)]
#[must_use = "the cell is left out unless it is finished"]
pub struct CellWriter<'a> {
    writer: &'a mut DeltaWriter,
    name: String,
    start: u64,
    checksum: crc32fast::Hasher,
    ends: Vec<u32>,
    longest: usize,
    encoder: RowEncoder,
}

impl CellWriter<'_> {
    /// The next row, as a value for each gene.
    pub fn dense_row(&mut self, values: &[f32]) -> Result<(), Error> {
        let genes = self.writer.directory.genes;
        if values.len() != genes {
            return Err(self.bad_row(format!("it has {} values for {genes} genes", values.len())));
        }
        self.sparse_row(values.iter().copied().enumerate())
    }

    /// The next row, as columns and their values, in any order.
    pub fn sparse_row<C>(
        &mut self,
        entries: impl IntoIterator<Item = (C, f32)>,
    ) -> Result<(), Error>
    where
        C: TryInto<u32> + Display + Copy,
    {
        let genes = self.writer.directory.genes;
        if self.ends.len() == genes {
            return Err(self.bad_row(format!("a cell has only {genes} rows")));
        }
        self.encoder.push(entries).map_err(|cause| self.bad_row(cause))?;
        let mut row = std::mem::take(&mut self.encoder.encoded);
        self.add_rows(&row)?;
        row.bytes.clear();
        row.lengths.clear();
        self.encoder.encoded = row;
        Ok(())
    }

    pub(crate) fn add_rows(&mut self, rows: &Encoded) -> Result<(), Error> {
        for &length in &rows.lengths {
            let previous_end = self.ends.last().map_or(0, |&end| end as usize);
            let end = self.writer.format.slots(previous_end) + length;
            let too_many = |_| self.bad_row("the cell is past the limit of 2³² entries".into());
            self.ends.push(u32::try_from(end).map_err(too_many)?);
            self.longest = self.longest.max(length);
        }
        self.checksum.update(&rows.bytes);
        self.writer.write(&rows.bytes)
    }

    /// Adds the cell, which has all its rows now.
    pub fn finish(mut self) -> Result<(), Error> {
        let genes = self.writer.directory.genes;
        if self.ends.len() < genes {
            return Err(self.bad_row(format!("it is missing: a cell has {genes} rows")));
        }
        self.writer.write(bytemuck::cast_slice(&self.ends))?;
        self.checksum.update(bytemuck::cast_slice(&self.ends));
        let Self { writer, name, start, checksum, longest, .. } = self;
        writer.names.insert(name.clone());
        writer.directory.top_k = writer.directory.top_k.max(longest);
        writer.directory.cells.push(Cell {
            name,
            start,
            bytes: writer.written - start,
            checksum: checksum.finalize(),
        });
        Ok(())
    }

    fn bad_row(&self, cause: String) -> Error {
        Error::BadRow {
            path: self.writer.path.clone(),
            cell: self.name.clone(),
            row: self.ends.len(),
            cause,
        }
    }
}
