use std::collections::HashSet;
use std::fmt::Display;
use std::io::Write;
use std::path::{Path, PathBuf};

use derive_setters::Setters;
use half::f16;
use ndarray::ArrayView2;
use tallow_files::{AtomicFile, PathContext};

use crate::directory::{Cell, Directory, FORMAT, MAX_GENES};
use crate::matrix::slots;
use crate::sorter::Sorter;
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
    /// Gone after a failed write, which leaves its length unknown.
    file: Option<AtomicFile>,
    written: u64,
    top_k: usize,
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
        let (path, WriterConfig { top_k, precision, gene_names }) = (path.as_ref(), config);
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
        let mut writer = Self {
            path: path.into(),
            file: Some(AtomicFile::create(path)?),
            written: 0,
            top_k: top_k.unwrap_or(genes),
            directory: Directory { genes, precision, gene_names, ..Directory::default() },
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
            entries: Vec::new(),
            sorter: Sorter::default(),
            bytes: Vec::new(),
            writer: self,
        })
    }

    /// Puts the cache in place.
    pub fn finish(mut self) -> Result<(), Error> {
        self.write(&self.directory.encode())?;
        Ok(self.file.map_or(Ok(()), AtomicFile::commit)?)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let file = self
            .file
            .as_mut()
            .ok_or_else(|| Error::invalid(&self.path, "an earlier write failed"))?;
        self.written += bytes.len() as u64;
        Ok(file.write_all(bytes).inspect_err(|_| self.file = None).at(&self.path, "write")?)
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
    /// Of the current row, and kept for their capacity.
    entries: Vec<(u32, f32)>,
    sorter: Sorter,
    bytes: Vec<u8>,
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
        let Directory { genes, precision, .. } = self.writer.directory;
        if self.ends.len() == genes {
            return Err(self.bad_row(format!("a cell has only {genes} rows")));
        }
        // From half-way between f16's largest and the next power of two, a value rounds to infinity.
        let bound = if precision == Precision::F16 { 65520.0 } else { f32::INFINITY };
        self.entries.clear();
        for (column, value) in entries {
            match column.try_into().ok().filter(|&column| (column as usize) < genes) {
                Some(column) if value.abs() < bound => self.entries.push((column, value)),
                Some(_) if value.is_finite() => {
                    return Err(self.bad_row(format!(
                        "{value}, in column {column}, does not fit in f16; store f32"
                    )));
                }
                Some(_) => return Err(self.bad_row(format!("column {column} holds {value}"))),
                None => {
                    return Err(
                        self.bad_row(format!("column {column} is not among the {genes} genes"))
                    );
                }
            }
        }
        if let Err(column) = self.sorter.sort(&mut self.entries, genes) {
            return Err(self.bad_row(format!("column {column} is there twice")));
        }
        self.entries.retain(|&(_, value)| value != 0.0);
        if self.entries.len() > self.writer.top_k {
            let larger_first = |a: &(u32, f32), b: &(u32, f32)| {
                b.1.abs().total_cmp(&a.1.abs()).then(a.0.cmp(&b.0))
            };
            self.entries.select_nth_unstable_by(self.writer.top_k, larger_first);
            self.entries.truncate(self.writer.top_k);
            self.entries.sort_unstable_by_key(|&(column, _)| column);
        }
        self.write_row()
    }

    fn write_row(&mut self) -> Result<(), Error> {
        let (column_bytes, value_bytes) =
            (self.writer.directory.column_bytes(), self.writer.directory.value_bytes());
        let slots = |entries| slots(entries, column_bytes, value_bytes);
        let end = slots(self.ends.last().map_or(0, |&end| end as usize)) + self.entries.len();
        let end = u32::try_from(end)
            .map_err(|_| self.bad_row("the cell is past the limit of 2³² entries".into()))?;

        self.bytes.clear();
        self.bytes.resize(slots(self.entries.len()) * (column_bytes + value_bytes), 0);
        let (columns, values) = self.bytes.split_at_mut(slots(self.entries.len()) * column_bytes);
        match column_bytes {
            2 => encode(&self.entries, columns, |(column, _)| (column as u16).to_le_bytes()),
            _ => encode(&self.entries, columns, |(column, _)| column.to_le_bytes()),
        }
        match value_bytes {
            2 => encode(&self.entries, values, |(_, value)| f16::from_f32(value).to_le_bytes()),
            _ => encode(&self.entries, values, |(_, value)| value.to_le_bytes()),
        }
        self.writer.write(&self.bytes)?;
        self.checksum.update(&self.bytes);
        self.ends.push(end);
        self.longest = self.longest.max(self.entries.len());
        Ok(())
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

fn encode<const N: usize>(
    entries: &[(u32, f32)],
    into: &mut [u8],
    bytes_of: impl Fn((u32, f32)) -> [u8; N],
) {
    into.as_chunks_mut()
        .0
        .iter_mut()
        .zip(entries)
        .for_each(|(bytes, &entry)| *bytes = bytes_of(entry));
}
