//! What a mix does to its sources.

use anyhow::{Result, ensure};
use tallow_loader::{Loader, Shard};
use tallow_tokens::{SourceSummary, TokenRows};

use crate::finding::Finding;

const MOST_STEPS: usize = 200;
/// More passes than this in one epoch are more likely a slip than a choice.
const MOST_REPEATS: f64 = 4.0;

pub(super) fn findings(sources: &[SourceSummary]) -> Vec<Finding> {
    let repeated = sources.iter().filter(|source| source.repeats > MOST_REPEATS);
    let finding = |source: &SourceSummary| {
        Finding::warning(format!(
            "an epoch repeats {} {:.1} times, so a model may learn it by heart; lower its weight",
            source.path.display(),
            source.repeats
        ))
    };
    repeated.map(finding).collect()
}

/// Gives a suffix for the detail of `ranks`. It is empty if an epoch takes each source exactly
/// once.
pub(super) fn verify(train: &Loader<TokenRows>, sources: &[SourceSummary]) -> Result<String> {
    if sources.iter().all(|source| source.repeats == 1.0) {
        return Ok(String::new());
    }
    let alone = train.with_config(train.config().clone().with_shard(Shard::default()))?;
    let mut drawn = vec![0u64; sources.len()];
    for batch in alone.epoch(0).take(MOST_STEPS) {
        let batch = batch?;
        for &source in &batch.sources[..batch.real_rows] {
            drawn[source] += 1;
        }
    }
    let all: u64 = drawn.iter().sum();
    for (source, count) in sources.iter().zip(drawn) {
        let due = source.share * all as f64;
        let path = source.path.display();
        ensure!(
            (count as f64 - due).abs() <= 1.0,
            "{path} gave {count} of {all} rows, not {due:.1}"
        );
    }
    Ok(format!("; by weight, each source is within one row of its share of the first {all}"))
}
