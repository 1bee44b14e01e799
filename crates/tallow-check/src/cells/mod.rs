//! The suite `cells`: a perturbation screen, from its file to a model that predicts target cells.

mod data;
mod drawn;
mod encoder;
mod model;
mod pairing;
mod plain;
mod sample;
mod screen;
mod statistics;

use anyhow::{Context, Result};
use tallow_cells::{GrnBatch, GrnDataset, Selection, Split};
use tallow_delta::DeltaCache;
use tallow_loader::Dataset;

use self::model::NextCell;
use self::screen::{MOST_GENES, Screen};
use crate::finding::counted;
use crate::session::Session;
use crate::training::Data;
use crate::{coverage, learning, loading};

pub(crate) const CHECKS: &[&str] = &["screen", "data", "ranks", "loading", "cache", "statistics"];

/// Bounds on the work, so that a large screen takes about as long as a small one.
const MOST_PAIRS: usize = 16;
const MOST_STEPS_OF_RANKS: u64 = 2000;

pub(crate) fn run(session: &mut Session<'_>) -> Option<()> {
    let job = session.obtain("screen", open_and_verify)?;
    session.check("data", |session| data::judge(session, &job.dataset, &job.config));
    session.check("ranks", |session| cover_an_epoch(session, &job));
    session.check("loading", |session| load_as_the_job(session, &job));
    let (cached, cache, task) = session.obtain("cache", |session| with_cache(session, job))?;
    session.check("statistics", |session| statistics::verify(&cached, &cache, &session.device));
    learning::run(session, &task)
}

fn open_and_verify(session: &mut Session<'_>) -> Result<(Screen, String)> {
    let asked = &session.config.cells;
    let seed = session.config.seed.unwrap_or(asked.seed);
    let (path, mut config) = match &session.config.cells_file {
        Some(path) => (path.clone(), asked.clone()),
        None => sample::make(&session.scratch, seed)?,
    };
    let paths = [&[path], &session.config.more_cells_files[..]].concat();
    config.seed = seed;
    config.threads = asked.threads;
    let dataset = GrnDataset::open_all(&paths, config.clone())?;
    // Later checks select fewer cells, on which other columns might be chosen.
    config.match_columns = Some(dataset.matched_columns().into());
    let screen = Screen { dataset, config };
    let data = screen.dataset.data();
    let conditions =
        screen.dataset.train()?.dataset().samples() / screen.config.batches_per_condition;
    let detail = format!(
        "{} cells × {} genes, {}; {} to train on and {} held out; {}",
        data.cells(),
        data.gene_names().len(),
        if screen.dataset.is_in_memory() { "in memory" } else { "on disk" },
        counted(conditions, "condition"),
        screen.dataset.held_out().len() + screen.dataset.conditions_in(Split::Test).len(),
        verify_values(&screen)?,
    );
    Ok((screen, detail))
}

/// Compares a batch, without preprocessing, with what a plain reader finds in the file.
fn verify_values(screen: &Screen) -> Result<String> {
    let mut batch = screen.first_batch()?;
    if screen.config.normalize_total.is_some() || screen.config.log1p {
        let genes = screen.dataset.selected_genes().map(|gene| gene as usize).collect();
        let as_stored = screen.changed(|config| {
            config.select_genes = Some(Selection::Places(genes));
            config.highly_variable = None;
            config.normalize_total = None;
            config.log1p = false;
        })?;
        batch = as_stored.first_batch()?;
    }
    Ok(match plain::verify(&batch, screen.dataset.data(), screen.config.layer.as_deref())? {
        0 => "a batch was read, but there is no plain reader of this format to compare it with"
            .into(),
        pairs => format!("{} of a batch equal what a plain reader gives", counted(pairs, "pair")),
    })
}

fn load_as_the_job(session: &mut Session<'_>, job: &Screen) -> Result<String> {
    let train = job.dataset.train()?;
    let genes = job.config.genes.of(job.dataset.selected_genes().len());
    let batch = format!("{} pairs × {genes} genes", job.config.batch_size);
    loading::measure(session, &train, train.config().clone(), &batch)
}

fn cover_an_epoch(session: &mut Session<'_>, job: &Screen) -> Result<String> {
    // To the loader a batch is one sample, whatever is in it.
    let light = job.changed(|config| {
        config.delta = None;
        config.batch_size = 1;
        config.genes = 1.into();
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
    let mut screen = job;
    let mut whose = "the given cache has every cell that may be drawn, and the genes agree";
    if screen.config.delta.is_none() {
        screen = encoder::fill_cache(session, &screen)?;
        whose = "no cache was given, so one was filled from the check's own small gene encoder";
    }
    let cache = DeltaCache::open(screen.config.delta.as_ref().context("there is no cache")?)?;
    let detail = format!(
        "{whose}: {} cells, {} genes, top {}",
        cache.cell_names().len(),
        cache.genes(),
        cache.top_k()
    );

    let small = screen.changed(|config| {
        config.batch_size = config.batch_size.min(MOST_PAIRS);
        config.genes = config.genes.of(MOST_GENES).into();
        config.evaluation_genes = None;
    })?;
    let held_out =
        if small.dataset.held_out().is_empty() { None } else { Some(small.dataset.validation()?) };
    let data = Data {
        train: small.dataset.train()?,
        held_out,
        is_synthetic: session.config.cells_file.is_none(),
    };
    let task = NextCell::new(data, &small.dataset, &small.first_batch()?);
    Ok(((screen, cache, task), detail))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_with_another_cell_s_values_fails() {
        crate::session::for_test(|session| {
            let (screen, _) = open_and_verify(session).unwrap();
            let mut batch = screen.first_batch().unwrap();
            batch.tgt_cell_data = batch.src_cell_data.clone();
            let error = plain::verify(&batch, screen.dataset.data(), None).unwrap_err();
            assert!(error.to_string().contains(&batch.tgt_cell_id[0]), "{error}");
        });
    }

    #[test]
    fn a_reader_that_gives_other_values_than_the_file_has_fails() {
        crate::session::for_test(|session| {
            let (screen, _) = open_and_verify(session).unwrap();
            // The dataset keeps what it read, and agrees with itself.
            sample::make(&session.scratch, 1).unwrap();
            let batch = screen.first_batch().unwrap();
            let error = plain::verify(&batch, screen.dataset.data(), None).unwrap_err();
            assert!(error.to_string().contains("but the batch has"), "{error}");
        });
    }
}
