//! `obs` and `var` as the files hold them, to be copied into a store.

use crate::alignment::LEFT_OUT;
use crate::frame::Frame;
use crate::joined::{Joined, OfFile, StoredColumn};
use crate::{AnnData, Error};

/// `obs` of all files, or `var` of the first. Its columns are by stored row.
pub struct StoredFrame<'a> {
    /// The name of the index.
    pub index: String,
    /// The names of the other columns.
    pub columns: Vec<String>,
    source: Source<'a>,
}

enum Source<'a> {
    Obs(&'a AnnData),
    Var {
        frame: Frame<'a>,
        rows: usize,
        /// The row of each gene that all files have.
        shared: Vec<usize>,
    },
}

impl<'a> StoredFrame<'a> {
    /// The frame of the cells.
    pub fn obs(data: &'a AnnData) -> Result<Self, Error> {
        let index = Frame::open(&*data.first_file().container, "obs")?.index;
        Ok(Self { index, columns: data.columns()?, source: Source::Obs(data) })
    }

    /// The frame of the genes.
    pub fn var(data: &'a AnnData) -> Result<Self, Error> {
        let genes = data.genes_of_first_file();
        let frame = Frame::open(&*data.first_file().container, genes.frame)?;
        let mut shared: Vec<_> = (0..genes.count).collect();
        if let Some(columns) = &genes.columns {
            shared.retain(|&row| columns[row] != LEFT_OUT);
        }
        Ok(Self {
            index: frame.index.clone(),
            columns: frame.columns.clone(),
            source: Source::Var { frame, rows: genes.count, shared },
        })
    }

    /// The stored row of the screen's cell or gene with this number.
    pub fn row_of(&self, number: usize) -> usize {
        match &self.source {
            Source::Obs(data) => data.row_of(number),
            Source::Var { shared, .. } => shared[number],
        }
    }

    /// Reads one of [`columns`](Self::columns).
    pub fn column(&self, name: &str) -> Result<StoredColumn, Error> {
        match &self.source {
            Source::Obs(data) => data.column(name)?.stored(),
            Source::Var { frame, rows, .. } => {
                let column = frame.column_of(name, *rows)?;
                Joined(vec![OfFile::Present(column.into())]).stored()
            }
        }
    }
}
