//! What the suites `go` and `tokens` share: every check that needs only rows of ids.

mod batch;
mod data;
mod excerpt;
mod model;
mod opened;
mod origin;
mod survey;

use anyhow::Result;
use tallow_loader::{Dataset, Loader};
use tallow_tokens::{TokenBatch, TokenRows};

#[cfg(test)]
pub(crate) use self::batch::verify_mask;
pub(crate) use self::batch::{real_numbers, verify_ids, verify_mask_for};
pub(crate) use self::data::judge;
pub(crate) use self::model::NextToken;
pub(crate) use self::opened::Opened;
pub(crate) use self::origin::locate_record;
use crate::session::Session;
use crate::{coverage, loading};

pub(crate) const CHECKS: &[&str] = &["shards", "labels", "data", "ranks", "loading"];

/// Bounds on what the check of ranks loads.
const MOST_ROWS: u64 = 300_000;
const MOST_TOKENS: u64 = 1 << 28;

pub(crate) fn cover_an_epoch(
    session: &mut Session<'_>,
    train: &Loader<TokenRows>,
) -> Result<String> {
    let ranks = coverage::ranks(train)?;
    let steps = ranks[0].steps_per_epoch();
    let rows = MOST_ROWS.min(MOST_TOKENS / train.dataset().seq_len() as u64);
    let most_steps = rows.div_ceil((coverage::RANKS * train.config().batch_size) as u64);
    let real =
        |batch: Result<TokenBatch, tallow_tokens::Error>| Ok((0, real_numbers(&batch?).into()));
    let batches = ranks.iter().map(|rank| rank.epoch(0).map(real)).collect();
    coverage::verify(session, batches, train.dataset().samples(), steps, most_steps)
}

pub(crate) fn load_as_the_job(
    session: &mut Session<'_>,
    train: &Loader<TokenRows>,
    batch_size: usize,
) -> Result<String> {
    let config = train.config().clone().with_batch_size(batch_size);
    let batch = format!("{batch_size} × {} tokens", train.dataset().seq_len());
    loading::measure(session, train, config, &batch)
}
