use std::path::Path;
use std::sync::Arc;

use derive_setters::Setters;
use tallow_loader::{Dataset, Fingerprint, Layout, Order, Row, Sequence, Source, Step};
use tallow_tfrecord::Record;

use crate::batch::{BatchBuilder, BatchShape, RowTokens};
use crate::config::check_seq_len;
use crate::corpus::places_of;
use crate::dtype::first_outside;
use crate::{Error, Records, TokenBatch};

const DEFAULT_WINDOW: u64 = 50_000;

/// How each record becomes one row.
#[derive(Clone, Debug, Default, PartialEq, Eq, Setters)]
#[setters(prefix = "with_")]
#[non_exhaustive]
pub struct RecordRules {
    /// Records hold `seq_len + 1` tokens. Default: as many as the first.
    pub seq_len: Option<usize>,
    /// Whether shorter records are padded rather than refused.
    pub pad: bool,
    /// Whether longer records are cut rather than refused.
    pub cut: bool,
    /// The id of padding, which the mask hides wherever it is a label.
    pub pad_id: Option<u32>,
    /// Ids must be below this.
    pub vocab_size: Option<u32>,
    /// The id that ends a document. With it, batches have positions and segments.
    pub eos: Option<u32>,
    /// To read in sequence, permuting within windows of this many records. Outside the block order,
    /// compressed shards are always read so, by default in windows of 50,000.
    pub window: Option<u64>,
}

/// A [`Dataset`] of TFRecord shards that were written with one row in each record.
///
/// Outside the block order, an index is a position in tf.data's interleave of the shards.
#[derive(Debug)]
pub struct RecordRows {
    records: Arc<Records>,
    sequence: Sequence,
    is_sequential: bool,
    shape: BatchShape,
    rules: RecordRules,
}

impl RecordRows {
    /// Fails if there is no record.
    pub fn new(records: Records, rules: RecordRules) -> Result<Self, Error> {
        let seq_len = rules.seq_len.map_or_else(|| first_seq_len(&records), Ok)?;
        check_seq_len(seq_len)?;
        let shape = BatchShape {
            seq_len,
            pad_id: rules.pad_id,
            is_masked: rules.pad || rules.cut,
            has_segments: rules.eos.is_some(),
        };
        let counts = records.shards().iter().map(|shard| shard.records());
        let sequence = Sequence::new(counts, rules.window.unwrap_or(DEFAULT_WINDOW))?;
        let is_sequential = rules.window.is_some() || records.has_compressed();
        Ok(Self { records: records.into(), sequence, is_sequential, shape, rules })
    }

    /// The length of a row.
    pub fn seq_len(&self) -> usize {
        self.shape.seq_len
    }

    /// Each shard and its number of records.
    pub fn shards(&self) -> impl ExactSizeIterator<Item = (&Path, u64)> {
        self.records.shards().iter().map(|shard| (shard.path(), shard.records()))
    }

    /// For a step whose indices are the records' own.
    fn load_runs(&self, step: &Step) -> Result<TokenBatch, Error> {
        let rows: Vec<_> = step.rows().collect();
        let records = Arc::clone(&self.records);
        step.read_ahead(move |row| records.read_ahead(row));
        self.batch(step, &rows)
    }

    fn load_at_random(&self, step: &Step) -> Result<TokenBatch, Error> {
        let mut rows: Vec<_> = step.rows().collect();
        rows.iter_mut().for_each(|row| row.index = self.sequence.interleaved(row.index));
        self.batch(step, &rows)
    }

    fn batch(&self, step: &Step, rows: &[Row]) -> Result<TokenBatch, Error> {
        let mut batch = BatchBuilder::new(self.shape, step)?;
        self.records.for_each(rows, |row, record, upcoming| {
            self.decode(record, &mut batch.row)?;
            if let Some(eos) = self.rules.eos {
                batch.row.starts = places_of(eos, batch.row.ids()).map(|end| end + 1).collect();
            }
            batch.finish_row(0, row.index, upcoming);
            Ok(())
        })?;
        Ok(batch.finish())
    }

    fn decode(&self, record: Record<'_>, row: &mut RowTokens) -> Result<(), Error> {
        self.records.feature.append_ids(record, row.end())?;
        let found = row.len();
        let expected = self.seq_len() + 1;
        if (found < expected && !self.rules.pad) || (found > expected && !self.rules.cut) {
            return Err(Error::Length { at: record.location(), found, expected });
        }
        row.truncate(expected);
        let ids = row.ids();
        if let Some(vocab_size) = self.rules.vocab_size
            && let Some(position) = first_outside(ids, vocab_size)
        {
            let id = ids[position];
            return Err(Error::IdOutOfVocabulary {
                at: record.location(),
                position,
                id,
                vocab_size,
            });
        }
        Ok(())
    }
}

impl Dataset for RecordRows {
    type Batch = TokenBatch;
    type Error = Error;

    fn samples(&self) -> u64 {
        self.records.samples()
    }

    fn fingerprint(&self) -> u64 {
        let shards = self.records.shards().iter().map(|shard| shard.fingerprint());
        Fingerprint::new().number(self.rules.window.unwrap_or(0)).numbers(shards).finish()
    }

    /// The shards' fingerprints cover every record, but not which of its features is read.
    fn content_fingerprint(&self) -> Option<u64> {
        Some(self.records.feature.fingerprint().finish())
    }

    fn load(&self, step: &Step) -> Result<TokenBatch, Error> {
        match step.order() {
            Order::Full if self.is_sequential => self.load_runs(&self.sequence.reorder(step)),
            Order::Full => self.load_at_random(step),
            _ => self.load_runs(step),
        }
    }

    fn is_remote(&self) -> bool {
        self.records.is_remote
    }

    fn layout(&self) -> Layout<'_> {
        self.records.layout()
    }
}

fn first_seq_len(records: &Records) -> Result<usize, Error> {
    let first = records.shards().iter().find(|shard| shard.records() > 0);
    let block = first.ok_or(tallow_loader::Error::Empty)?.stream().read(0..1)?;
    let record = block.get(0).expect("the block holds record 0");
    let mut ids = Vec::new();
    records.feature.append_ids(record, &mut ids)?;
    match ids.len() {
        found @ 0..2 => Err(Error::TooShort { at: record.location(), found }),
        found => Ok(found - 1),
    }
}
