//! Rows that are cut or packed from the sources' streams of tokens.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use tallow_files::{Coldness, Hold, Upcoming, is_url};
use tallow_loader::{Dataset, Layout, Order, Row, Samples, Source, Step};

use crate::batch::{BatchBuilder, BatchShape};
use crate::file::FilesRead;
use crate::padding::Padding;
use crate::part::Part;
use crate::{Error, Pack, TokenBatch, TokenConfig, TokenFile};

/// Indices count through the sources in the order in which they were given.
#[derive(Debug)]
pub(crate) struct StreamRows {
    parts: Arc<Parts>,
    /// The same parts, joined or mixed.
    joined: Samples<Vec<u32>>,
    shape: BatchShape,
    is_remote: bool,
    coldness: Coldness,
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
}

impl StreamRows {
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
        let has_mask = corpora().any(|corpus| corpus.is_masked);
        let shape = BatchShape {
            seq_len: config.stream_seq_len(),
            padding: Padding::in_stream(config, has_mask),
            is_masked: has_mask || config.pack == Some(Pack::Fit),
            has_segments: config.segments && knows_documents,
        };
        let mut starts = vec![0];
        for (before, part) in parts.iter().enumerate() {
            starts.push(starts[before] + part.samples());
        }
        let is_remote = corpora().flat_map(|corpus| &corpus.files).any(|file| is_url(file.path()));
        let parts = Parts { parts, starts }.into();
        Ok(Self { parts, joined, shape, is_remote, coldness: Coldness::default() })
    }

    pub(crate) fn seq_len(&self) -> usize {
        self.shape.seq_len
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &TokenFile> {
        self.parts.parts.iter().flat_map(|part| &part.corpus.files)
    }

    pub(crate) fn locate(&self, row: u64) -> Result<Vec<(&TokenFile, Range<u64>)>, Error> {
        let Located { part, own, .. } = self.parts.locate(row)?;
        Ok(part.pieces(own)?.into_iter().flat_map(|piece| part.corpus.locate(piece)).collect())
    }

    fn read<'a>(&'a self, step: &Step, files: &mut FilesRead<'a>) -> Result<TokenBatch, Error> {
        let mut batch = BatchBuilder::new(self.shape, step)?;
        let mut lone = Hold::default();
        let asked_for = self.ask_for_rows(step, &mut lone);
        let mut rows = Vec::with_capacity(asked_for.len());
        for (index, run) in &asked_for {
            let row = self.parts.locate(*index)?;
            let hold = run.as_deref().unwrap_or(&lone);
            let bytes = row.part.in_memory(row.own, hold);
            rows.push((row, hold, Upcoming(bytes)));
        }
        Upcoming::find_pages(rows.iter().map(|&(_, _, bytes)| bytes));
        for (at, &(Located { index, part, own }, hold, _)) in rows.iter().enumerate() {
            let mut upcoming = rows.get(at + 1).map(|&(_, _, next)| next).unwrap_or_default();
            part.read(own, self.shape.has_segments, hold, &mut upcoming, &mut batch.row, files)?;
            batch.finish_row(part.source, index, upcoming);
        }
        Ok(batch.finish())
    }

    /// Starts the reads of a step's rows, and of the runs that later steps need. Gives each row's
    /// index, with the bytes of its run if it is in one. The other rows' bytes go into `lone`.
    fn ask_for_rows(&self, step: &Step, lone: &mut Hold) -> Vec<(u64, Option<Arc<Hold>>)> {
        if step.order() == Order::Blocks {
            let parts = Arc::clone(&self.parts);
            step.read_ahead(move |row| parts.ask_ahead(row));
        }
        let mut rows = Vec::with_capacity(step.batch_size());
        let mut lone_rows = Vec::new();
        let must_wait = self.is_remote || self.coldness.is_cold();
        for row in step.rows() {
            if must_wait && row.run().is_none() {
                lone_rows.push(row.index);
            }
            rows.push((row.index, self.parts.ask_for_run(&row)));
        }
        for neighbours in lone_rows.chunk_by(|row, next| row + 1 == *next) {
            self.parts.ask_for(neighbours[0]..neighbours[0] + neighbours.len() as u64, lone);
        }
        rows
    }
}

impl Parts {
    fn locate(&self, index: u64) -> Result<Located<'_>, Error> {
        let number = self.starts[1..].partition_point(|&end| end <= index);
        let rows = self.starts[self.parts.len()];
        let past_the_end = || Error::setting("a row", format!("must be below {rows}, not {index}"));
        let part = self.parts.get(number).ok_or_else(past_the_end)?;
        let own = index - self.starts[number];
        Ok(Located { index, part, own })
    }

    /// Asks for a row's whole run, once. It is held until its last batch has been handed out.
    ///
    /// This waits for a worker that is asking for the same run. Were the row read first, it would take
    /// a request of its own, and split the run's in two.
    fn ask_for_run(&self, row: &Row) -> Option<Arc<Hold>> {
        let run = row.run()?;
        run.read(self, |_, _: &mut ()| self.hold(run.samples())).ok()
    }

    /// As [`ask_for_run`](Self::ask_for_run), for a later step, which need not wait.
    fn ask_ahead(&self, row: &Row) {
        if let Some(run) = row.run() {
            run.read_if_free(self, |_, _: &mut ()| self.hold(run.samples()));
        }
    }

    fn hold(&self, rows: Range<u64>) -> Result<Hold, Infallible> {
        let mut hold = Hold::default();
        self.ask_for(rows, &mut hold);
        Ok(hold)
    }

    fn ask_for(&self, rows: Range<u64>, hold: &mut Hold) {
        for (part, bounds) in self.parts.iter().zip(self.starts.windows(2)) {
            let own = |index: u64| index.clamp(bounds[0], bounds[1]) - bounds[0];
            if own(rows.start) < own(rows.end) {
                part.will_read(own(rows.start)..own(rows.end), hold);
            }
        }
    }
}

impl Dataset for StreamRows {
    type Batch = TokenBatch;
    type Error = Error;

    fn samples(&self) -> u64 {
        self.joined.samples()
    }

    fn fingerprint(&self) -> u64 {
        self.joined.fingerprint()
    }

    fn load(&self, step: &Step) -> Result<TokenBatch, Error> {
        let start = Instant::now();
        let mut files = FilesRead::default();
        let outcome = self.read(step, &mut files);
        // A file that has changed may well have caused any other error.
        files.check_unchanged()?;
        self.coldness.note(start.elapsed());
        outcome
    }

    fn is_remote(&self) -> bool {
        self.is_remote
    }

    fn layout(&self) -> Layout<'_> {
        self.joined.layout()
    }
}
