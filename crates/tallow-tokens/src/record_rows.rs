//! Rows that are each one record of TFRecord shards.

use std::path::Path;
use std::sync::Arc;

use tallow_loader::{Dataset, Fingerprint, Layout, Order, Samples, Source, Step};
use tallow_tfrecord::Record;

use crate::batch::{BatchBuilder, BatchShape, RowTokens};
use crate::config::check_seq_len;
use crate::corpus::marked_starts;
use crate::dtype::first_outside;
use crate::padding::Padding;
use crate::record_masks::RecordMasks;
use crate::{Error, Records, TokenBatch, TokenConfig};

/// Indices count through the sources as they were given, and through each one's shards.
#[derive(Debug)]
pub(crate) struct RecordRows {
    /// The shards of all sources.
    records: Arc<Records>,
    /// The index after each source's last record.
    source_ends: Vec<u64>,
    /// Each source's.
    masks: Vec<RecordMasks>,
    /// Several sources, joined or mixed. One source alone is interleaved instead.
    joined: Option<Samples<Vec<u32>>>,
    shape: BatchShape,
    config: TokenConfig,
}

impl RecordRows {
    /// Fails if there is no record.
    pub(crate) fn new(
        sources: Vec<Records>,
        weights: Option<&[f64]>,
        config: &TokenConfig,
    ) -> Result<Self, Error> {
        let records = Records::join(&sources, config);
        let seq_len = config.seq_len.map_or_else(|| first_seq_len(&records), Ok)?;
        check_seq_len(seq_len)?;
        let mut masks = Vec::new();
        for source in &sources {
            masks.push(RecordMasks::of_first_record(source.shards(), config)?);
        }
        let has_mask = masks.iter().any(|masks| !masks.is_empty());
        let shape = BatchShape {
            seq_len,
            padding: Padding::in_records(config, has_mask),
            is_masked: has_mask || config.pad || config.cut,
            has_segments: config.segments && config.eos.or(config.bos).is_some(),
        };
        let mut source_ends = Vec::new();
        let mut end = 0;
        for source in &sources {
            end += source.samples();
            source_ends.push(end);
        }
        let each = sources.into_iter().map(Samples::new);
        let joined = match weights {
            _ if source_ends.len() == 1 => None,
            Some(weights) => Some(Samples::mix(each.zip(weights.iter().copied()))?),
            None => Some(Samples::concat(each)?),
        };
        Ok(Self {
            records: records.into(),
            source_ends,
            masks,
            joined,
            shape,
            config: config.clone(),
        })
    }

    pub(crate) fn seq_len(&self) -> usize {
        self.shape.seq_len
    }

    /// Each shard and its number of records.
    pub(crate) fn shards(&self) -> impl Iterator<Item = (&Path, u64)> {
        self.records.shards().iter().map(|shard| (shard.path(), shard.records()))
    }

    pub(crate) fn has_compressed(&self) -> bool {
        self.records.has_compressed()
    }

    pub(crate) fn is_masked(&self) -> bool {
        self.masks.iter().any(|masks| !masks.is_empty())
    }

    /// Whether the config's order reads the shards in sequence.
    pub(crate) fn is_sequential(&self) -> bool {
        self.window().is_some() && self.config.order != Order::Blocks
    }

    /// The records in a window, if the shards are read in sequence outside the block order.
    fn window(&self) -> Option<u64> {
        let is_in_sequence = self.config.sequential || self.records.has_compressed();
        (is_in_sequence && self.joined.is_none()).then_some(self.config.shuffle_buffer)
    }

    fn decode(&self, record: Record<'_>, source: usize, row: &mut RowTokens) -> Result<(), Error> {
        self.records.feature.append_ids(record, row.end())?;
        let masks = &self.masks[source];
        if !masks.is_empty() {
            let (ids, counts) = row.ids_and_counts();
            masks.append_counts(record, ids, counts)?;
        }
        let found = row.len();
        let expected = self.seq_len() + 1;
        if (found < expected && !self.config.pad) || (found > expected && !self.config.cut) {
            return Err(Error::Length { at: record.location(), found, expected });
        }
        row.truncate(expected);
        let ids = row.ids();
        if let Some(vocab_size) = self.config.vocab_size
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
        // A record with a loss mask is one chat, in which `eos` ends every turn.
        if self.shape.has_segments && !masks.has_loss_mask() {
            row.starts = marked_starts(ids, self.config.eos, self.config.bos);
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
        if let Some(joined) = &self.joined {
            return joined.fingerprint();
        }
        let window = if self.is_sequential() { self.config.shuffle_buffer } else { 0 };
        let shards = self.records.shards().iter().map(|shard| shard.fingerprint());
        Fingerprint::new().number(window).numbers(shards).finish()
    }

    /// The shards' fingerprints cover every record, but not which of its features is read.
    fn content_fingerprint(&self) -> Option<u64> {
        Some(self.records.feature.fingerprint().finish())
    }

    fn load(&self, step: &Step) -> Result<TokenBatch, Error> {
        let mut batch = BatchBuilder::new(self.shape, step)?;
        let rows: Vec<_> = step.rows().collect();
        if step.order() == Order::Blocks || self.window().is_some() {
            let records = Arc::clone(&self.records);
            step.read_ahead(move |row| records.read_ahead(row));
        }
        self.records.for_each(&rows, |row, record, upcoming| {
            let source = self.source_ends.partition_point(|&end| end <= row.index);
            self.decode(record, source, &mut batch.row)?;
            batch.finish_row(source, row.index, upcoming);
            Ok(())
        })?;
        Ok(batch.finish())
    }

    fn is_remote(&self) -> bool {
        self.records.is_remote
    }

    fn layout(&self) -> Layout<'_> {
        if let Some(joined) = &self.joined {
            return joined.layout();
        }
        let counts = self.shards().map(|(_, records)| records);
        self.records.layout().interleaved(counts, self.window())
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
