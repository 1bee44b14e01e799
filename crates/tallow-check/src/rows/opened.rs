//! Splits that have been read from end to end.

use anyhow::{Context, Result};
use tallow_loader::{Dataset, Loader, LoaderConfig, Order};
use tallow_tokens::{Split, TokenRows};

use super::survey::Survey;
use crate::session::Session;
use crate::training::Data;

/// The most tokens in a batch of the check, which bounds a step's loading for very long rows.
const BATCH_TOKENS: usize = 1 << 20;

pub(crate) struct Opened {
    pub(crate) data: Data<TokenRows>,
    pub(crate) vocab_size: u64,
    /// Unshuffled, with each row once. The first is that of `data.train`.
    pub(crate) splits: Vec<(Split, Loader<TokenRows>)>,
    pub(super) survey: Survey,
}

impl Opened {
    /// Reads every row. Training will follow `job`, with batches that the data can fill.
    pub(crate) fn read(
        session: &mut Session<'_>,
        splits: &[(Split, Loader<TokenRows>)],
        job: LoaderConfig,
    ) -> Result<Self> {
        let fit = |(split, loader): &(Split, Loader<TokenRows>)| Ok((*split, fitted(loader)?));
        let splits = splits.iter().map(fit).collect::<Result<Vec<_>>>()?;
        let (_, in_file_order) = splits.first().context("no split holds a record")?;
        let mut survey = Survey::new(job.seed, in_file_order.dataset().are_records());
        // Train comes last, so that the rows sampled from the others are looked for in all of it.
        for (split, loader) in splits.iter().rev() {
            survey.begin(*split, loader.dataset().samples());
            for (step, batch) in (1..).zip(loader.epoch(0)) {
                survey.add(&batch?);
                session.progress(step, loader.steps_per_epoch());
            }
        }

        let data = Data {
            train: in_file_order
                .with_config(job.with_batch_size(in_file_order.config().batch_size))?,
            held_out: splits.get(1).map(|(_, loader)| loader.clone()),
            is_synthetic: session.config.is_synthetic(session.suite),
        };
        Ok(Self { data, vocab_size: u64::from(survey.top_id) + 1, splits, survey })
    }

    /// A suffix for a check's detail. Empty if the check uses the job's batch size.
    pub(crate) fn note_on_batch_size(&self, job_batch_size: usize) -> String {
        match self.data.train.config().batch_size {
            same if same == job_batch_size => String::new(),
            fitted => format!("; batch size fitted to the data, {fitted} for {job_batch_size}"),
        }
    }
}

/// In file order, whatever the job's, and with batches that the data can fill.
fn fitted(loader: &Loader<TokenRows>) -> Result<Loader<TokenRows>> {
    let rows = loader.dataset();
    let most = (BATCH_TOKENS / rows.seq_len()).clamp(1, rows.samples() as usize);
    let batch_size = loader.config().batch_size.min(most);
    let config = loader.config().clone().with_batch_size(batch_size).with_order(Order::Full);
    Ok(loader.with_config(config.with_shuffle(false).with_keep_remainder(true))?)
}
