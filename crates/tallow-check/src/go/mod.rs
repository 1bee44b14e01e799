//! The suite `go`: token shards, from their checksums to a falling loss.

mod data;
mod labels;
mod model;
mod sample;
mod shards;
mod survey;

use anyhow::Result;

use crate::session::Session;
use crate::{coverage, learning, loading};

pub(crate) const CHECKS: &[&str] = &["shards", "labels", "data", "ranks", "loading"];

/// Bounds on what the check of ranks loads.
const MOST_RECORDS: u64 = 300_000;
const MOST_TOKENS: u64 = 1 << 28;

pub(crate) fn run(session: &mut Session<'_>) -> Option<()> {
    let opened = session.obtain("shards", shards::open_and_verify)?;
    session.check("labels", |_| labels::verify(&opened));
    session.check("data", |session| Ok(data::judge(session, &opened)));
    session.check("ranks", |session| cover_an_epoch(session, &opened));
    session.check("loading", |session| load_as_the_job(session, &opened));
    learning::run(session, &model::NextToken::new(opened))
}

fn cover_an_epoch(session: &mut Session<'_>, opened: &shards::Opened) -> Result<String> {
    let ranks = coverage::ranks(&opened.data.train)?;
    let (split, steps) = (ranks[0].dataset(), ranks[0].steps_per_epoch());
    let records = MOST_RECORDS.min(MOST_TOKENS / split.seq_len() as u64);
    let most_steps = records.div_ceil((coverage::RANKS * ranks[0].config().batch_size) as u64);
    let real = |batch: Result<tallow_go::GoBatch, _>| {
        Ok(batch.map(|batch| (0, batch.records[..batch.real_rows].to_vec()))?)
    };
    let batches = ranks.iter().map(|rank| rank.epoch(0).map(real)).collect();
    coverage::verify(session, batches, tallow_loader::Dataset::samples(split), steps, most_steps)
}

fn load_as_the_job(session: &mut Session<'_>, opened: &shards::Opened) -> Result<String> {
    let train = &opened.data.train;
    let config = train.config().clone().with_batch_size(session.config.go.batch_size);
    let batch = format!("{} × {} tokens", config.batch_size, train.dataset().seq_len());
    loading::measure(session, train, config, &batch)
}
