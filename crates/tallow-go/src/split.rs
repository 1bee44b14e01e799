use std::path::Path;
use std::sync::Arc;

use tallow_loader::{Dataset, Fingerprint, Layout, Order, Row, Sequence, Source, Step};

use crate::batch::BatchBuilder;
use crate::config::check_seq_len;
use crate::{Error, GoBatch, GoConfig, GoRecords};

const MAX_BATCH_TOKENS: usize = 1 << 30;

/// One split's indexed shards: the [`Dataset`] behind a [`GoDataset`](crate::GoDataset)'s loaders.
///
/// Outside the block order, an index is a position in tf.data's interleave of the shards.
#[derive(Debug)]
pub struct GoSplit {
    records: Arc<GoRecords>,
    sequence: Sequence,
    seq_len: usize,
    config: GoConfig,
}

impl GoSplit {
    /// There is at least one record.
    pub(crate) fn new(records: GoRecords, mut config: GoConfig) -> Result<Self, Error> {
        config.sequential |= records.compressed().next().is_some();
        let seq_len =
            config.seq_len.map_or_else(|| first_seq_len(&records, &config.feature), Ok)?;
        check_seq_len(seq_len)?;
        let counts = records.shards().iter().map(|shard| shard.records());
        let sequence = Sequence::new(counts, config.shuffle_buffer)?;
        Ok(Self { records: records.into(), sequence, seq_len, config })
    }

    /// The length of a row.
    pub fn seq_len(&self) -> usize {
        self.seq_len
    }

    /// Whether the shards are read in sequence, because they are compressed or because the config
    /// asks for it, and the config has no block order.
    pub fn is_sequential(&self) -> bool {
        self.config.sequential && self.config.order == Order::Full
    }

    /// Each shard and its number of records, in order of name.
    pub fn shards(&self) -> impl ExactSizeIterator<Item = (&Path, u64)> {
        self.records.shards().iter().map(|shard| (shard.path(), shard.records()))
    }

    /// For a step whose indices are the records' own.
    fn load_runs(&self, step: &Step) -> Result<GoBatch, Error> {
        let rows: Vec<_> = step.rows().collect();
        let records = Arc::clone(&self.records);
        step.read_ahead(move |row| records.read_ahead(row));
        self.batch(step, &rows)
    }

    fn load_at_random(&self, step: &Step) -> Result<GoBatch, Error> {
        let mut rows: Vec<_> = step.rows().collect();
        rows.iter_mut().for_each(|row| row.index = self.sequence.interleaved(row.index));
        self.batch(step, &rows)
    }

    fn batch(&self, step: &Step, rows: &[Row]) -> Result<GoBatch, Error> {
        let mut batch = BatchBuilder::new(&self.config, self.seq_len, step);
        self.records.for_each(rows, |row, record| batch.push(record, row.index))?;
        Ok(batch.finish())
    }
}

impl Dataset for GoSplit {
    type Batch = GoBatch;
    type Error = Error;

    fn samples(&self) -> u64 {
        self.records.samples()
    }

    fn fingerprint(&self) -> u64 {
        let window = if self.is_sequential() { self.config.shuffle_buffer } else { 0 };
        let shards = self.records.shards().iter().map(|shard| shard.fingerprint());
        Fingerprint::new().number(window).numbers(shards).finish()
    }

    /// The shards' fingerprints cover every record, but not which of its features is read.
    fn content_fingerprint(&self) -> Option<u64> {
        Some(Fingerprint::new().text(&self.config.feature).finish())
    }

    fn load(&self, step: &Step) -> Result<GoBatch, Error> {
        if step.batch_size() * self.seq_len > MAX_BATCH_TOKENS {
            let problem = format!("× seq_len must be at most {MAX_BATCH_TOKENS}");
            return Err(Error::setting("batch_size", problem));
        }
        match step.order() {
            Order::Full if self.config.sequential => self.load_runs(&self.sequence.reorder(step)),
            Order::Full => self.load_at_random(step),
            _ => self.load_runs(step),
        }
    }

    fn layout(&self) -> Layout<'_> {
        self.records.layout()
    }
}

fn first_seq_len(records: &GoRecords, feature: &str) -> Result<usize, Error> {
    let first =
        records.shards().iter().find(|shard| shard.records() > 0).expect("the split is not empty");
    let block = first.stream().read(0..1)?;
    let record = block.get(0).expect("the block holds record 0");
    let mut ids = Vec::new();
    record.append_ids(feature, &mut ids)?;
    match ids.len() {
        found @ 0..2 => Err(Error::TooShort { at: record.location(), found }),
        found => Ok(found - 1),
    }
}
