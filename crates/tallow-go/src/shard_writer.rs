//! Fills one split's records with games, and its shards with records.

use std::collections::BTreeMap;
use std::path::PathBuf;

use tallow_tfrecord::{Compression, Example, Values, Writer};

use crate::Error;
use crate::vocabulary::PAD;

/// With several records open, a short game fills the gap that a long one left.
const OPEN_RECORDS: usize = 32;
const SHARD_TOKENS: usize = 1 << 25;
const FEATURE: &str = "input_ids";

pub(crate) struct ShardWriter {
    folder: PathBuf,
    record_tokens: usize,
    open: Vec<Vec<i64>>,
    /// The end of a game whose start was written last, so that it must begin the next record.
    tail: Vec<i64>,
    writer: Option<Writer>,
    /// The number of records in each shard, the last of which `writer` is writing.
    shards: Vec<u64>,
}

impl ShardWriter {
    pub(crate) fn new(folder: PathBuf, record_tokens: usize) -> Self {
        Self {
            folder,
            record_tokens,
            open: Vec::new(),
            tail: Vec::new(),
            writer: None,
            shards: Vec::new(),
        }
    }

    /// Puts a game in the fullest record that has room for it, or continues it over several.
    pub(crate) fn add(&mut self, game: &[u32]) -> Result<(), Error> {
        if game.len() > self.record_tokens {
            return self.add_long(game);
        }
        let game_tokens = game.iter().map(|&id| i64::from(id));
        let roomy =
            self.open.iter_mut().filter(|record| record.len() + game.len() <= self.record_tokens);
        match roomy.max_by_key(|record| record.len()) {
            Some(record) => record.extend(game_tokens),
            None => self.open.push(game_tokens.collect()),
        }
        if self.open.len() > OPEN_RECORDS {
            self.write_tail()?;
        }
        if self.open.len() > OPEN_RECORDS {
            let fullest = (0..self.open.len()).max_by_key(|&i| self.open[i].len()).unwrap_or(0);
            let record = self.open.remove(fullest);
            self.write(record)?;
        }
        Ok(())
    }

    /// Each shard's name and number of records.
    pub(crate) fn finish(mut self) -> Result<BTreeMap<String, u64>, Error> {
        self.write_tail()?;
        for record in std::mem::take(&mut self.open) {
            self.write(record)?;
        }
        self.writer.map(Writer::finish).transpose()?;
        Ok(self
            .shards
            .into_iter()
            .enumerate()
            .map(|(shard, records)| (name(shard), records))
            .collect())
    }

    fn add_long(&mut self, game: &[u32]) -> Result<(), Error> {
        self.write_tail()?;
        let ids: Vec<_> = game.iter().map(|&id| i64::from(id)).collect();
        let mut records = ids.chunks_exact(self.record_tokens);
        records.try_for_each(|record| self.write(record.into()))?;
        self.tail = records.remainder().into();
        Ok(())
    }

    /// With the fullest open record that fits after it.
    fn write_tail(&mut self) -> Result<(), Error> {
        let mut record = std::mem::take(&mut self.tail);
        if record.is_empty() {
            return Ok(());
        }
        let fits = |&open: &usize| record.len() + self.open[open].len() <= self.record_tokens;
        if let Some(fullest) =
            (0..self.open.len()).filter(fits).max_by_key(|&open| self.open[open].len())
        {
            record.extend(self.open.remove(fullest));
        }
        self.write(record)
    }

    fn write(&mut self, mut record: Vec<i64>) -> Result<(), Error> {
        record.resize(self.record_tokens, PAD.into());
        let mut writer = match self.writer.take() {
            Some(writer) => writer,
            None => {
                self.shards.push(0);
                Writer::create(self.folder.join(name(self.shards.len() - 1)), Compression::None)?
            }
        };
        writer.write(&Example::from_iter([(FEATURE, Values::Int64(record))]).encode())?;
        let shard = self.shards.len() - 1;
        self.shards[shard] += 1;
        if self.shards[shard] as usize * self.record_tokens >= SHARD_TOKENS {
            return Ok(writer.finish()?);
        }
        self.writer = Some(writer);
        Ok(())
    }
}

fn name(shard: usize) -> String {
    format!("part-{shard:05}.tfrecord")
}
