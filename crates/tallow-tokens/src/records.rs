use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use tallow_files::{Hold, Upcoming};
use tallow_loader::{Layout, Row, Source, SourceError};
use tallow_tfrecord::{Compression, IndexedFile, Record, RecordBlock, RecordReads, RecordStream};

use crate::feature::Feature;
use crate::{Error, TokenConfig};

/// The records of TFRecord shards as a [`Source`], to be mapped, split or mixed. A sample is a record's ids as
/// they are stored, and indices count through the shards.
///
/// Compressed shards need the [block order](tallow_loader::Order::Blocks).
#[derive(Debug)]
pub struct Records {
    shards: Vec<Arc<IndexedFile>>,
    /// The index of each shard's first record, and last the total.
    starts: Vec<u64>,
    pub(crate) feature: Feature,
    pub(crate) is_remote: bool,
}

/// A run's records, by shard.
type Blocks = Vec<(usize, RecordBlock)>;
/// The stream of the last shard that was read, which a compressed one goes on in.
type OpenShard = Option<(usize, RecordStream)>;

impl Records {
    pub(crate) fn new(shards: Vec<Arc<IndexedFile>>, config: &TokenConfig) -> Self {
        let mut starts = vec![0];
        for (before, shard) in shards.iter().enumerate() {
            starts.push(starts[before] + shard.records());
        }
        let feature = Feature::of(config);
        let is_remote = shards.iter().any(|shard| tallow_files::is_url(shard.path()));
        Self { shards, starts, feature, is_remote }
    }

    /// The records of several sources, one after another.
    pub(crate) fn join(sources: &[Self], config: &TokenConfig) -> Self {
        Self::new(sources.iter().flat_map(|source| &source.shards).cloned().collect(), config)
    }

    pub(crate) fn has_compressed(&self) -> bool {
        self.compressed().next().is_some()
    }

    pub(crate) fn shards(&self) -> &[Arc<IndexedFile>] {
        &self.shards
    }

    fn compressed(&self) -> impl Iterator<Item = Range<u64>> {
        let is_compressed = |&shard: &usize| self.shards[shard].compression() != Compression::None;
        (0..self.shards.len())
            .filter(is_compressed)
            .map(|shard| self.starts[shard]..self.starts[shard + 1])
    }

    /// Hands each row's record to `visit`, in order, with the next one if that is in memory.
    pub(crate) fn for_each(
        &self,
        rows: &[Row],
        mut visit: impl FnMut(&Row, Record<'_>, Upcoming<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        for row in rows {
            self.ask_for_run(row);
        }
        // A row that is in no run is read alone.
        let alone = rows.iter().filter(|row| row.run().is_none()).map(|row| self.locate(row.index));
        let mut reads =
            RecordReads::new(alone.map(|(shard, record)| (&*self.shards[shard], record)))?;
        // A run that another thread is reading is waited for only when its row's turn comes.
        let runs: Vec<_> = rows.iter().map(|row| self.run_if_free(row)).collect();
        let mut in_memory = Vec::with_capacity(rows.len());
        for (row, blocks) in rows.iter().zip(&runs) {
            in_memory.push(blocks.as_deref().map(|blocks| self.record_in(blocks, row.index)));
        }
        Upcoming::find_pages(in_memory.iter().flatten().map(|record| Upcoming(record.data())));
        let mut read_alone = 0;
        for (at, row) in rows.iter().enumerate() {
            let next = in_memory.get(at + 1).copied().flatten();
            let upcoming = Upcoming(next.map_or(&[], |record| record.data()));
            if let Some(record) = in_memory[at] {
                visit(row, record, upcoming)?;
            } else if let Some(run) = row.run() {
                let blocks = run.read(self, |records, open| self.read_run(records, open))?;
                visit(row, self.record_in(&blocks, row.index), upcoming)?;
            } else {
                visit(row, reads.get(read_alone)?, upcoming)?;
                read_alone += 1;
            }
        }
        Ok(())
    }

    fn record_in<'a>(&self, blocks: &'a Blocks, index: u64) -> Record<'a> {
        let (shard, number) = self.locate(index);
        let block = blocks.iter().find(|(of, _)| *of == shard);
        block.and_then(|(_, block)| block.get(number)).expect("a run holds its rows")
    }

    /// The shard, and the record's number there. Past the end, in the last shard.
    fn locate(&self, index: u64) -> (usize, u64) {
        let shard =
            self.starts[1..self.shards.len().max(1)].partition_point(|&start| start <= index);
        (shard, index - self.starts[shard])
    }

    fn run_if_free(&self, row: &Row) -> Option<Arc<Blocks>> {
        row.run()?.read_if_free(self, |records, open| self.read_run(records, open))
    }

    /// Starts a remote run's download, once, so that a batch's runs come together.
    fn ask_for_run(&self, row: &Row) {
        let Some(run) = row.run().filter(|_| self.is_remote) else { return };
        run.read_if_free(self, |records, _: &mut ()| {
            let mut hold = Hold::default();
            for (shard, own) in self.by_shard(records) {
                self.shards[shard].will_read_run(own, &mut hold);
            }
            Ok::<_, Infallible>(hold)
        });
    }

    /// The shards that hold some records, each with its own numbers for them.
    fn by_shard(&self, records: Range<u64>) -> impl Iterator<Item = (usize, Range<u64>)> {
        (self.locate(records.start).0..=self.locate(records.end - 1).0).map(move |shard| {
            let start = self.starts[shard];
            let end = if shard + 1 < self.shards.len() { self.starts[shard + 1] } else { u64::MAX };
            (shard, records.start.max(start) - start..records.end.min(end) - start)
        })
    }

    fn read_run(&self, records: Range<u64>, open: &mut OpenShard) -> Result<Blocks, Error> {
        let mut blocks = Vec::new();
        for (shard, own) in self.by_shard(records) {
            open.take_if(|(other, _)| *other != shard);
            let (_, stream) = open.get_or_insert_with(|| (shard, self.shards[shard].stream()));
            blocks.push((shard, stream.read(own)?));
        }
        Ok(blocks)
    }
}

impl Source for Records {
    type Sample = Vec<u32>;

    fn samples(&self) -> u64 {
        self.starts[self.shards.len()]
    }

    fn fingerprint(&self) -> u64 {
        let shards = self.shards.iter().map(|shard| shard.fingerprint());
        self.feature.fingerprint().numbers(shards).finish()
    }

    fn get(&self, row: &Row) -> Result<Vec<u32>, SourceError> {
        let mut ids = Vec::new();
        self.for_each(std::slice::from_ref(row), |_, record, _| {
            self.feature.append_ids(record, &mut ids)
        })?;
        Ok(ids)
    }

    fn layout(&self) -> Layout<'_> {
        let mut first_bytes = vec![0];
        for (before, shard) in self.shards.iter().enumerate() {
            first_bytes.push(first_bytes[before] + shard.bytes_before(shard.records()));
        }
        let bytes_before = move |index| {
            let (shard, record) = self.locate(index);
            first_bytes[shard] + self.shards[shard].bytes_before(record)
        };
        Layout::new(bytes_before, self.compressed())
    }

    fn is_remote(&self) -> bool {
        self.is_remote
    }

    fn read_ahead(&self, row: &Row) {
        let is_plain = || self.shards[self.locate(row.index).0].compression() == Compression::None;
        if self.is_remote && is_plain() {
            return self.ask_for_run(row);
        }
        self.run_if_free(row);
    }
}
