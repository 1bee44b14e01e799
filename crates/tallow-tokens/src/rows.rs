use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use tallow_files::{Upcoming, is_url};
use tallow_loader::{Dataset, Layout, Order, Row, Samples, Source, Step};

use crate::batch::{BatchBuilder, BatchShape};
use crate::part::Part;
use crate::{Error, Pack, TokenBatch, TokenConfig, TokenFile};

/// The rows of one split: the [`Dataset`] behind a [`TokenDataset`](crate::TokenDataset)'s loaders.
///
/// Indices count through the sources in the order in which they were given.
#[derive(Debug)]
pub struct TokenRows {
    parts: Arc<Parts>,
    /// The same parts, joined or mixed.
    joined: Samples<Vec<u32>>,
    shape: BatchShape,
    is_remote: bool,
}

#[derive(Debug)]
struct Parts {
    parts: Vec<Part>,
    /// Each part's first index, and last the total.
    starts: Vec<u64>,
}

struct Located<'a> {
    index: u64,
    part: &'a Part,
    /// The row as its part numbers it.
    own: u64,
    mapped: Upcoming<'a>,
}

impl TokenRows {
    pub(crate) fn new(
        parts: Vec<Part>,
        weights: Option<&[f64]>,
        config: &TokenConfig,
    ) -> Result<Self, Error> {
        let each = parts.iter().cloned().map(Samples::new);
        let joined = match weights {
            Some(weights) => Samples::mix(each.zip(weights.iter().copied()))?,
            None => Samples::concat(each)?,
        };
        let corpora = || parts.iter().map(|part| &part.corpus);
        let knows_documents =
            corpora().any(|corpus| corpus.files.iter().any(|file| corpus.knows_documents(file)));
        let shape = BatchShape {
            seq_len: config.seq_len,
            pad_id: config.pad_id,
            is_masked: config.pack == Pack::Fit || corpora().any(|corpus| corpus.has_loss_mask),
            has_segments: config.segments && knows_documents,
        };
        let mut starts = vec![0];
        for (before, part) in parts.iter().enumerate() {
            starts.push(starts[before] + part.samples());
        }
        let is_remote = corpora().flat_map(|corpus| &corpus.files).any(|file| is_url(file.path()));
        Ok(Self { parts: Parts { parts, starts }.into(), joined, shape, is_remote })
    }

    /// The length of a row.
    pub fn seq_len(&self) -> usize {
        self.shape.seq_len
    }

    /// The files that the rows come from.
    pub fn files(&self) -> impl Iterator<Item = &TokenFile> {
        self.parts.parts.iter().flat_map(|part| &part.corpus.files)
    }

    /// Where one of a batch's [rows](TokenBatch::rows) came from: each of its stretches in order,
    /// as a file and some of its tokens.
    pub fn locate(&self, row: u64) -> Result<Vec<(&TokenFile, Range<u64>)>, Error> {
        let Located { part, own, .. } = self.parts.locate(row)?;
        Ok(part.pieces(own)?.into_iter().flat_map(|piece| part.corpus.locate(piece)).collect())
    }

    /// Asks storage for a step's rows and for the runs that come next, and gives the rows' indices.
    fn ask_for_rows(&self, step: &Step) -> Vec<u64> {
        if step.order() == Order::Blocks {
            let parts = Arc::clone(&self.parts);
            step.read_ahead(move |row| parts.ask_for_run(row));
        }
        let mut indices = Vec::with_capacity(step.batch_size());
        let mut lone = Vec::new();
        for row in step.rows() {
            self.parts.ask_for_run(&row);
            lone.extend(Some(row.index).filter(|_| self.is_remote && row.run().is_none()));
            indices.push(row.index);
        }
        for neighbours in lone.chunk_by(|row, next| row + 1 == *next) {
            self.parts.ask_for(neighbours[0]..neighbours[0] + neighbours.len() as u64);
        }
        indices
    }
}

impl Parts {
    fn locate(&self, index: u64) -> Result<Located<'_>, Error> {
        let number = self.starts[1..].partition_point(|&end| end <= index);
        let rows = self.starts[self.parts.len()];
        let past_the_end = || Error::setting("a row", format!("must be below {rows}, not {index}"));
        let part = self.parts.get(number).ok_or_else(past_the_end)?;
        let own = index - self.starts[number];
        Ok(Located { index, part, own, mapped: Upcoming(part.mapped(own)) })
    }

    /// Asks for a row's whole run, once. The page cache, or the memory of remote storage, then holds it.
    fn ask_for_run(&self, row: &Row) {
        let Some(run) = row.run() else { return };
        run.read_if_free(self, |_, _: &mut ()| {
            self.ask_for(run.samples());
            Ok::<_, Infallible>(())
        });
    }

    fn ask_for(&self, rows: Range<u64>) {
        for (part, bounds) in self.parts.iter().zip(self.starts.windows(2)) {
            let own = |index: u64| index.clamp(bounds[0], bounds[1]) - bounds[0];
            if own(rows.start) < own(rows.end) {
                part.will_read(own(rows.start)..own(rows.end));
            }
        }
    }
}

impl Dataset for TokenRows {
    type Batch = TokenBatch;
    type Error = Error;

    fn samples(&self) -> u64 {
        self.joined.samples()
    }

    fn fingerprint(&self) -> u64 {
        self.joined.fingerprint()
    }

    fn load(&self, step: &Step) -> Result<TokenBatch, Error> {
        let mut batch = BatchBuilder::new(self.shape, step)?;
        let indices = self.ask_for_rows(step);
        let mut rows = Vec::with_capacity(indices.len());
        for index in indices {
            rows.push(self.parts.locate(index)?);
        }
        Upcoming::find_pages(rows.iter().map(|row| row.mapped));
        for (at, &Located { index, part, own, .. }) in rows.iter().enumerate() {
            let mut upcoming = rows.get(at + 1).map(|next| next.mapped).unwrap_or_default();
            part.read(own, self.shape.has_segments, &mut upcoming, &mut batch.row)?;
            batch.finish_row(part.source, index, upcoming);
        }
        Ok(batch.finish())
    }

    fn is_remote(&self) -> bool {
        self.is_remote
    }

    fn layout(&self) -> Layout<'_> {
        self.joined.layout()
    }
}
