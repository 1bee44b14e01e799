use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tallow_loader::{Dataset, Fingerprint, Job, Step};
use tallow_tfrecord::{Compression, IndexedFile};

use crate::batch::BatchBuilder;
use crate::config::check_seq_len;
use crate::interleave::{Address, CYCLE, Interleave};
use crate::windows::{Run, Windows};
use crate::{Error, GoBatch, GoConfig};

const MAX_BATCH_TOKENS: usize = 1 << 30;
/// A batch whose first rows take this long is taken to come from a disk.
const ROWS_TIMED: usize = 4;
const SLOWER_THAN_MEMORY: Duration = Duration::from_micros(60);

/// One split's indexed shards: the [`Dataset`] behind a [`GoDataset`](crate::GoDataset)'s loaders.
#[derive(Debug)]
pub struct GoSplit {
    shards: Arc<[Arc<IndexedFile>]>,
    /// The number of each shard's first record, and last the total.
    first_records: Vec<u64>,
    file_order: Interleave,
    seq_len: usize,
    config: GoConfig,
}

impl GoSplit {
    /// `shards` hold at least one record.
    pub(crate) fn new(shards: Vec<Arc<IndexedFile>>, mut config: GoConfig) -> Result<Self, Error> {
        config.sequential |= shards.iter().any(|shard| is_compressed(shard));
        let seq_len = match config.seq_len {
            Some(seq_len) => seq_len,
            None => first_seq_len(&shards, &config.feature)?,
        };
        check_seq_len(seq_len)?;
        let counts = shards.iter().map(|shard| shard.records());
        let mut first_records = vec![0];
        counts
            .clone()
            .for_each(|count| first_records.push(first_records[first_records.len() - 1] + count));
        let file_order = Interleave::new(counts.enumerate(), CYCLE);
        Ok(Self { shards: shards.into(), first_records, file_order, seq_len, config })
    }

    /// The length of a row.
    pub fn seq_len(&self) -> usize {
        self.seq_len
    }

    /// Whether the shards are read in sequence, because they are compressed or because the config
    /// asks for it.
    pub fn is_sequential(&self) -> bool {
        self.config.sequential
    }

    /// Each shard and its number of records, in order of name.
    pub fn shards(&self) -> impl ExactSizeIterator<Item = (&Path, u64)> {
        self.shards.iter().map(|shard| (shard.path(), shard.records()))
    }

    fn builder(&self, step: &Step) -> Result<BatchBuilder<'_>, Error> {
        if step.batch_size() * self.seq_len > MAX_BATCH_TOKENS {
            let problem = format!("× seq_len must be at most {MAX_BATCH_TOKENS}");
            return Err(Error::setting("batch_size", problem));
        }
        Ok(BatchBuilder::new(&self.config, self.seq_len, step))
    }

    fn number(&self, address: Address) -> u64 {
        self.first_records[address.shard] + address.record
    }

    fn windows(&self, step: &Step) -> Windows {
        Windows::new(Arc::clone(&self.shards), self.config.shuffle_buffer, step)
    }

    fn load_from_runs(&self, step: &Step, rows: &[(Address, Arc<Run>)]) -> Result<GoBatch, Error> {
        let mut batch = self.builder(step)?;
        rows.iter().for_each(|(_, run)| run.load_if_free());
        for (address, run) in rows {
            let record = run.load()?.get(address.record).expect("a run holds its window's records");
            batch.push(record, self.number(*address))?;
        }
        Ok(batch.finish())
    }
}

impl Dataset for GoSplit {
    type Batch = GoBatch;
    type Error = Error;

    fn samples(&self) -> u64 {
        self.first_records[self.shards.len()]
    }

    fn fingerprint(&self) -> u64 {
        let window = if self.config.sequential { self.config.shuffle_buffer } else { 0 };
        let shards = self.shards.iter().map(|shard| shard.fingerprint());
        Fingerprint::new().number(window).numbers(shards).finish()
    }

    /// The shards' fingerprints cover every record, but not which of its features is read.
    fn content_fingerprint(&self) -> Option<u64> {
        Some(Fingerprint::new().text(&self.config.feature).finish())
    }

    fn load(&self, step: &Step) -> Result<GoBatch, Error> {
        if self.config.sequential {
            let mut windows = self.windows(step);
            let rows: Vec<_> = step.rows().map(|row| windows.at(row.place)).collect();
            return self.load_from_runs(step, &rows);
        }
        let (mut batch, mut buffer) = (self.builder(step)?, Vec::new());
        let addresses: Vec<_> = step.rows().map(|row| self.file_order.at(row.index)).collect();
        let (start, mut has_asked) = (Instant::now(), false);
        for (row, &address) in addresses.iter().enumerate() {
            batch.push(
                self.shards[address.shard].read(address.record, &mut buffer)?,
                self.number(address),
            )?;
            // A disk serves many requests at once far faster than one by one. Asking costs a system
            // call each, so it waits for a sign that the records are not in memory.
            if !has_asked && row < ROWS_TIMED && start.elapsed() > SLOWER_THAN_MEMORY {
                addresses[row + 1..]
                    .iter()
                    .for_each(|later| self.shards[later.shard].will_read(later.record));
                has_asked = true;
            }
        }
        Ok(batch.finish())
    }

    fn jobs(self: Arc<Self>) -> impl FnMut(Step) -> Job<Self> + Send + 'static {
        let mut current: Option<Windows> = None;
        move |step| {
            let split = Arc::clone(&self);
            if !split.config.sequential {
                return Box::new(move || split.load(&step));
            }
            current.take_if(|windows| windows.epoch != step.epoch());
            let windows = current.get_or_insert_with(|| split.windows(&step));
            let rows: Vec<_> = step.rows().map(|row| windows.at(row.place)).collect();
            let ahead = step.rows().last().and_then(|row| windows.read_ahead(row.place));
            Box::new(move || {
                ahead.inspect(|run| run.load_if_free());
                split.load_from_runs(&step, &rows)
            })
        }
    }
}

pub(crate) fn is_compressed(shard: &IndexedFile) -> bool {
    shard.compression() != Compression::None
}

fn first_seq_len(shards: &[Arc<IndexedFile>], feature: &str) -> Result<usize, Error> {
    let first = shards.iter().find(|shard| shard.records() > 0).expect("the split is not empty");
    let block = first.stream().read(0..1)?;
    let (record, mut ids) = (block.get(0).expect("the block holds record 0"), Vec::new());
    record.append_ids(feature, &mut ids)?;
    match ids.len() {
        found @ 0..2 => Err(Error::TooShort { at: record.location(), found }),
        found => Ok(found - 1),
    }
}
