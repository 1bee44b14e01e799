//! Splits that have been read from end to end.

use anyhow::{Context, Result};
use tallow_go::Split;
use tallow_loader::{Loader, LoaderConfig, Order};

use super::Rows;
use super::survey::Survey;
use crate::session::Session;
use crate::training::Data;

/// The most tokens in a batch of the check, which bounds a step's loading for very long rows.
const BATCH_TOKENS: usize = 1 << 20;

pub(crate) struct Opened<D> {
    pub(crate) data: Data<D>,
    pub(crate) vocab_size: u64,
    /// Unshuffled, with each row once. The first is that of `data.train`.
    pub(crate) splits: Vec<(Split, Loader<D>)>,
    pub(super) survey: Survey,
}

impl<D: Rows> Opened<D> {
    /// Reads every row. Training will follow `job`, with batches that the data can fill.
    pub(crate) fn read(
        session: &mut Session<'_>,
        splits: &[(Split, Loader<D>)],
        job: LoaderConfig,
    ) -> Result<Self> {
        let fit = |(split, loader): &(Split, Loader<D>)| Ok((*split, fitted(loader)?));
        let splits = splits.iter().map(fit).collect::<Result<Vec<_>>>()?;
        let mut survey = Survey::new(job.seed, D::IS_ALIGNED);
        // Train comes last, so that the rows sampled from the others are looked for in all of it.
        for (split, loader) in splits.iter().rev() {
            survey.begin(*split, loader.dataset().samples());
            for (step, batch) in (1..).zip(loader.epoch(0)) {
                survey.add(&D::view(&batch?));
                session.progress(step, loader.steps_per_epoch());
            }
        }

        let (_, in_file_order) = splits.first().context("no split holds a record")?;
        let data = Data {
            train: in_file_order
                .with_config(job.with_batch_size(in_file_order.config().batch_size))?,
            held_out: splits.get(1).map(|(_, loader)| loader.clone()),
            is_synthetic: session.config.is_synthetic(session.suite),
        };
        Ok(Self { data, vocab_size: u64::from(survey.top_id) + 1, splits, survey })
    }

    /// To follow a check's detail. Empty if the check uses the job's batch size.
    pub(crate) fn note_on_batch_size(&self, of_job: usize) -> String {
        match self.data.train.config().batch_size {
            same if same == of_job => String::new(),
            fitted => format!("; batch size fitted to the data, {fitted} for {of_job}"),
        }
    }
}

/// In file order, whatever the job's, and with batches that the data can fill.
fn fitted<D: Rows>(loader: &Loader<D>) -> Result<Loader<D>> {
    let rows = loader.dataset();
    let most = (BATCH_TOKENS / rows.seq_len()).clamp(1, rows.samples() as usize);
    let batch_size = loader.config().batch_size.min(most);
    let config = loader.config().clone().with_batch_size(batch_size).with_order(Order::Full);
    Ok(loader.with_config(config.with_shuffle(false).with_keep_remainder(true))?)
}
