//! The suite `cells`: a perturbation screen, from its file to a model that predicts target cells.

mod encoder;
mod model;
mod sample;
mod statistics;

use anyhow::{Context, Result, ensure};
use tallow_cells::{GrnBatch, GrnConfig, GrnDataset};
use tallow_delta::DeltaCache;
use tallow_loader::Dataset;

use self::model::NextCell;
use crate::session::Session;
use crate::training::{Data, first_batches};
use crate::{coverage, learning};

pub(crate) const CHECKS: &[&str] = &["screen", "ranks", "cache", "statistics"];

/// Bounds on the work, so that a large screen takes about as long as a small one.
const MOST_GENES: usize = 256;
const MOST_PAIRS: usize = 16;
const MOST_STEPS_OF_RANKS: u64 = 2000;

/// A dataset with the settings that it was opened with.
struct Screen {
    dataset: GrnDataset,
    config: GrnConfig,
}

impl Screen {
    fn changed(&self, change: impl FnOnce(&mut GrnConfig)) -> Result<Self> {
        let mut config = self.config.clone();
        change(&mut config);
        Ok(Self { dataset: self.dataset.with_config(config.clone())?, config })
    }

    fn first_batch(&self) -> Result<GrnBatch> {
        first_batches(&self.dataset.train()?, 1)?.pop().context("there is no batch")
    }
}

pub(crate) fn run(session: &mut Session<'_>) -> Option<()> {
    let job = session.obtain("screen", open_and_verify)?;
    session.check("ranks", |session| cover_an_epoch(session, &job));
    let (cached, cache, task) = session.obtain("cache", |session| with_cache(session, job))?;
    session.check("statistics", |session| statistics::verify(&cached, &cache, &session.device));
    learning::run(session, &task)
}

fn open_and_verify(session: &mut Session<'_>) -> Result<(Screen, String)> {
    let asked = &session.config.cells;
    let (path, mut config) = match &session.config.cells_file {
        Some(path) => (path.clone(), asked.clone()),
        None => sample::make(&session.scratch, session.config.seed.unwrap_or(asked.seed))?,
    };
    (config.seed, config.threads) = (session.config.seed.unwrap_or(asked.seed), asked.threads);
    let screen = Screen { dataset: GrnDataset::open(path, config.clone())?, config };
    let batch = screen.first_batch()?;
    verify_rows(&batch, &screen.dataset)?;
    let (data, (pairs, genes)) = (screen.dataset.data(), batch.src_cell_data.dim());
    let detail = format!(
        "{} cells × {} genes; {} condition(s) to train on and {} held out; a batch of {pairs} × {genes} holds its cells' values",
        data.cell_names().len(),
        data.gene_names().len(),
        screen.dataset.train()?.dataset().samples() / screen.config.batches_per_condition,
        screen.dataset.held_out().len(),
    );
    Ok((screen, detail))
}

fn verify_rows(batch: &GrnBatch, dataset: &GrnDataset) -> Result<()> {
    for (side, array) in [&batch.src_cell_data, &batch.tgt_cell_data].into_iter().enumerate() {
        for (found, pair) in array.outer_iter().zip(&batch.cells) {
            let stored: std::collections::HashMap<_, _> =
                dataset.expression().row(pair[side]).collect();
            let expected =
                batch.input_gene_ids.map(|gene| stored.get(gene).copied().unwrap_or(0.0));
            ensure!(found == expected, "the batch does not hold the values of cell {}", pair[side]);
        }
    }
    Ok(())
}

fn cover_an_epoch(session: &mut Session<'_>, job: &Screen) -> Result<String> {
    // To the loader a batch is one sample, whatever is in it.
    let light = job.changed(|config| {
        (config.delta, config.batch_size, config.genes) = (None, 1, 1);
        config.batches_per_condition = config.batches_per_condition.min(50);
    })?;
    let ranks = coverage::ranks(&light.dataset.train()?)?;
    let real = |batch: Result<GrnBatch, _>| {
        Ok(batch.map(|batch| (0, vec![batch.sample; batch.real_rows]))?)
    };
    let batches = ranks.iter().map(|rank| rank.epoch(0).map(real)).collect();
    coverage::verify(
        session,
        batches,
        ranks[0].dataset().samples(),
        ranks[0].steps_per_epoch(),
        MOST_STEPS_OF_RANKS,
    )
}

/// The screen with the job's cache, or with one that is filled here, and the task to train on it.
fn with_cache(
    session: &mut Session<'_>,
    job: Screen,
) -> Result<((Screen, DeltaCache, NextCell), String)> {
    let (screen, whose) = match job.config.delta {
        Some(_) => (job, "the given cache has every cell that may be drawn, and the genes agree"),
        None => (
            encoder::fill_cache(session, &job)?,
            "no cache was given, so one was filled from the check's own small gene encoder",
        ),
    };
    let cache = DeltaCache::open(screen.config.delta.as_ref().context("there is no cache")?)?;
    let detail = format!(
        "{whose}: {} cells, {} genes, top {}",
        cache.cell_names().len(),
        cache.genes(),
        cache.top_k()
    );

    let small = screen.changed(|config| {
        (config.batch_size, config.genes) =
            (config.batch_size.min(MOST_PAIRS), config.genes.min(MOST_GENES));
        config.evaluation_genes = None;
    })?;
    let held_out =
        (!small.dataset.held_out().is_empty()).then(|| small.dataset.evaluation()).transpose()?;
    let data = Data {
        train: small.dataset.train()?,
        held_out,
        is_made: session.config.cells_file.is_none(),
    };
    let task = NextCell::new(data, &small.dataset, &small.first_batch()?);
    Ok(((screen, cache, task), detail))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_with_another_cell_s_values_fails() {
        let (screen, _) = crate::session::for_test(open_and_verify).unwrap();
        let mut batch = screen.first_batch().unwrap();
        batch.tgt_cell_data = batch.src_cell_data.clone();
        assert!(verify_rows(&batch, &screen.dataset).is_err());
    }
}
