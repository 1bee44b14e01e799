use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use tallow_loader::{Dataset, Layout, Step};

use crate::record_rows::RecordRows;
use crate::stream_rows::StreamRows;
use crate::symmetries::Symmetries;
use crate::{Error, TokenBatch, TokenFile};

/// The rows of one split: the [`Dataset`] behind a [`TokenDataset`](crate::TokenDataset)'s loaders.
///
/// Indices count through the sources in the order in which they were given.
#[derive(Debug)]
pub struct TokenRows {
    pub(crate) kind: Kind,
    pub(crate) symmetries: Option<Arc<Symmetries>>,
}

#[derive(Debug)]
pub(crate) enum Kind {
    Stream(StreamRows),
    Records(Box<RecordRows>),
}

impl TokenRows {
    /// The inputs in a row.
    pub fn seq_len(&self) -> usize {
        match &self.kind {
            Kind::Stream(rows) => rows.seq_len(),
            Kind::Records(rows) => rows.seq_len(),
        }
    }

    /// Whether each row is [one record](crate::Pack::Records).
    pub fn are_records(&self) -> bool {
        matches!(self.kind, Kind::Records(_))
    }

    /// Whether a mask beside the ids keeps some from being labels.
    pub fn is_masked(&self) -> bool {
        match &self.kind {
            Kind::Stream(rows) => rows.files().any(TokenFile::is_masked),
            Kind::Records(rows) => rows.is_masked(),
        }
    }

    /// The files that the rows are cut or packed from. Records have [`shards`](Self::shards) instead.
    pub fn files(&self) -> Vec<&TokenFile> {
        match &self.kind {
            Kind::Stream(rows) => rows.files().collect(),
            Kind::Records(_) => Vec::new(),
        }
    }

    /// For rows that are records: each shard and its number of records, in the order of the indices.
    pub fn shards(&self) -> Vec<(&Path, u64)> {
        match &self.kind {
            Kind::Stream(_) => Vec::new(),
            Kind::Records(rows) => rows.shards().collect(),
        }
    }

    /// Where one of a batch's [rows](TokenBatch::rows) was cut or packed from: for each of its
    /// pieces in order, a file and a range of that file's tokens.
    pub fn locate(&self, row: u64) -> Result<Vec<(&TokenFile, Range<u64>)>, Error> {
        match &self.kind {
            Kind::Stream(rows) => rows.locate(row),
            Kind::Records(_) => {
                Err(Error::setting("a row", "is a record here; count through `shards`"))
            }
        }
    }

    fn rows(&self) -> &dyn Dataset<Batch = TokenBatch, Error = Error> {
        match &self.kind {
            Kind::Stream(rows) => rows,
            Kind::Records(rows) => &**rows,
        }
    }
}

impl Dataset for TokenRows {
    type Batch = TokenBatch;
    type Error = Error;

    fn samples(&self) -> u64 {
        self.rows().samples()
    }

    fn fingerprint(&self) -> u64 {
        self.rows().fingerprint()
    }

    fn content_fingerprint(&self) -> Option<u64> {
        self.rows().content_fingerprint()
    }

    fn load(&self, step: &Step) -> Result<TokenBatch, Error> {
        let mut batch = self.rows().load(step)?;
        if let Some(symmetries) = &self.symmetries
            && step.shuffled()
        {
            symmetries.apply(&mut batch, step);
        }
        Ok(batch)
    }

    fn is_remote(&self) -> bool {
        self.rows().is_remote()
    }

    fn layout(&self) -> Layout<'_> {
        self.rows().layout()
    }
}
