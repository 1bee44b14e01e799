//! Opens token shards as the job would, and verifies what comes out of them.

use anyhow::{Context, Result, bail, ensure};
use ndarray::s;
use tallow_go::{Error, GoBatch, GoConfig, GoDataset, GoSplit, Split};
use tallow_loader::{Dataset, Loader};
use tallow_tfrecord::{Reader, Values};

use super::sample;
use crate::session::Session;
use crate::training::{Data, first_batches};

/// The most tokens in a batch of the check, which bounds a step's loading for very long records.
const BATCH_TOKENS: usize = 1 << 20;

pub(super) struct Opened {
    pub(super) data: Data<GoSplit>,
    pub(super) vocab_size: u64,
    /// The split of `data.train`, unshuffled.
    in_file_order: Loader<GoSplit>,
    feature: String,
}

pub(super) fn open_and_verify(session: &mut Session<'_>) -> Result<(Opened, String)> {
    let mut config = session.config.go.clone();
    config.seed = session.config.seed.unwrap_or(config.seed);
    let folder = match &session.config.go_dir {
        Some(folder) => folder.clone(),
        None => {
            // Settings that describe the user's records don't hold for the sample's.
            let asked = std::mem::take(&mut config);
            (config.seed, config.batch_size, config.threads) =
                (asked.seed, asked.batch_size, asked.threads);
            config.index_dir = Some(session.scratch.join("index"));
            sample::make(&session.scratch, config.seed)?
        }
    };
    let GoConfig { feature, batch_size, .. } = config.clone();
    let dataset = GoDataset::open(folder, config)?;

    let (mut splits, mut notes, mut top_id) = (Vec::new(), Vec::new(), 0);
    for split in Split::ALL {
        // A few packed games may all have gone to val or test.
        let may_lack = split != Split::Train || dataset.vocabulary().is_some();
        let loader = match dataset.evaluation(split) {
            Err(Error::MissingSplit { .. } | Error::EmptySplit { .. }) if may_lack => continue,
            opened => fitted(&opened?)?,
        };
        let steps = loader.steps_per_epoch();
        for (step, batch) in (1..).zip(loader.epoch(0)) {
            let batch = batch?;
            top_id = batch.labels.fold(top_id, |top, &id| top.max(id));
            top_id = batch.inputs.column(0).fold(top_id, |top, &id| top.max(id));
            session.progress(step, steps);
        }
        let data = loader.dataset();
        let (records, tokens, shards) = (data.samples(), data.seq_len() + 1, data.shards().len());
        notes.push(format!("{split} {records} × {tokens} tokens in {shards} shard(s)"));
        splits.push(loader);
    }

    let mut splits = splits.into_iter();
    let in_file_order = splits.next().context("no split holds a record")?;
    let mut shuffled = in_file_order.config().clone();
    (shuffled.shuffle, shuffled.keep_remainder) = (true, session.config.go.keep_remainder);
    let mut detail = format!("every record verified: {}", notes.join(", "));
    if shuffled.batch_size != batch_size {
        detail +=
            &format!("; batch size fitted to the data, {} for {batch_size}", shuffled.batch_size);
    }
    let is_made = session.config.go_dir.is_none();
    let data =
        Data { train: in_file_order.with_config(shuffled)?, held_out: splits.next(), is_made };
    let vocab_size =
        dataset.vocabulary().map_or(u64::from(top_id) + 1, |tokens| tokens.size().into());
    Ok((Opened { data, vocab_size, in_file_order, feature }, detail))
}

fn fitted(loader: &Loader<GoSplit>) -> Result<Loader<GoSplit>> {
    let (mut config, split) = (loader.config().clone(), loader.dataset());
    let most = (BATCH_TOKENS / split.seq_len()).clamp(1, split.samples() as usize);
    config.batch_size = config.batch_size.min(most);
    Ok(loader.with_config(config)?)
}

/// Holds a batch against the same records read by the plain reader and decoded by prost.
pub(super) fn verify_labels(opened: &Opened) -> Result<String> {
    let batch = first_batches(&opened.in_file_order, 1)?.pop().context("there is no batch")?;
    for (row, &number) in batch.records[..batch.real_rows].iter().enumerate() {
        verify_row(&batch, row, &plain_ids(opened, number)?)?;
    }
    Ok(format!(
        "in {} rows, inputs are the stored ids and labels the same shifted by one",
        batch.real_rows
    ))
}

fn plain_ids(opened: &Opened, mut number: u64) -> Result<Vec<i64>> {
    for (path, records) in opened.in_file_order.dataset().shards() {
        if number >= records {
            number -= records;
            continue;
        }
        let mut reader = Reader::open(path)?;
        for _ in 0..number {
            reader.next_record()?;
        }
        let record = reader.next_record()?.context("a shard has lost records")?;
        return Ok(match record.example()?.features.remove(&opened.feature) {
            Some(Values::Int64(ids)) => ids,
            _ => Vec::new(),
        });
    }
    bail!("a batch names a record that no shard has")
}

fn verify_row(batch: &GoBatch, row: usize, ids: &[i64]) -> Result<()> {
    let length = ids.len().saturating_sub(1).min(batch.inputs.ncols());
    for (name, array, shift) in [("inputs", &batch.inputs, 0), ("labels", &batch.labels, 1)] {
        let found = array.slice(s![row, ..length]).into_iter().map(|&id| i64::from(id));
        let stored = ids.iter().copied().skip(shift).take(length);
        ensure!(
            found.eq(stored),
            "the {name} of record {} are not its stored ids",
            batch.records[row]
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_that_are_not_shifted_fail() {
        let (ids, mut batch) = crate::session::for_test(|session| {
            let (opened, _) = open_and_verify(session)?;
            let batch = first_batches(&opened.in_file_order, 1)?.remove(0);
            anyhow::Ok((plain_ids(&opened, 0)?, batch))
        })
        .unwrap();
        verify_row(&batch, 0, &ids).unwrap();
        batch.labels = batch.inputs.clone();
        assert!(
            verify_row(&batch, 0, &ids).unwrap_err().to_string().contains("labels of record 0")
        );
    }
}
