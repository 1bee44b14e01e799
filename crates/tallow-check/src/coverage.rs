//! Whether several ranks, between them, see each sample of an epoch once.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use tallow_loader::{Dataset, Loader, Shard};

use crate::session::Session;

pub(crate) const RANKS: usize = 3;

/// The loaders that `RANKS` processes would have, keeping the remainder.
pub(crate) fn ranks<D: Dataset>(loader: &Loader<D>) -> Result<Vec<Loader<D>>> {
    let rank = |rank| {
        let config = loader.config().clone().with_shard(Shard::new(rank, RANKS)?);
        Ok(loader.with_config(config.with_keep_remainder(true))?)
    };
    (0..RANKS).map(rank).collect()
}

/// Each of `ranks` gives, for each step, its bucket and the samples in its real rows. A long epoch
/// is cut off after `most_steps`, and can then show repeated samples but not missing ones.
pub(crate) fn verify(
    session: &mut Session<'_>,
    mut ranks: Vec<impl Iterator<Item = Result<(usize, Vec<u64>)>>>,
    samples: u64,
    steps: u64,
    most_steps: u64,
) -> Result<String> {
    let mut seen = HashSet::new();
    let taken = steps.min(most_steps);
    for step in 0..taken {
        let mut first_bucket = None;
        for (rank, batches) in ranks.iter_mut().enumerate() {
            let (bucket, batch) = batches
                .next()
                .with_context(|| format!("rank {rank} ended after {step} of {steps} steps"))??;
            let expected_bucket = *first_bucket.get_or_insert(bucket);
            ensure!(bucket == expected_bucket, "the ranks drew different buckets in step {step}");
            for sample in batch {
                ensure!(seen.insert(sample), "sample {sample} came twice in one epoch");
            }
        }
        session.progress(step + 1, taken);
    }
    let count = ranks.len();
    let seen = seen.len() as u64;
    if taken < steps {
        return Ok(format!(
            "{count} ranks took {seen} of {samples} samples in the first {taken} steps, none twice"
        ));
    }
    ensure!(
        ranks.iter_mut().all(|rank| rank.next().is_none()),
        "a rank went on after {steps} steps"
    );
    ensure!(seen == samples, "the ranks saw {seen} of {samples} samples");
    Ok(format!("{count} ranks took each of {samples} samples once, in {steps} step(s) each"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(ranks: [&[u64]; 2]) -> String {
        let ranks = ranks
            .map(|samples| samples.iter().map(|&sample| Ok((sample as usize / 10, vec![sample]))))
            .into();
        crate::session::for_test(|session| verify(session, ranks, 4, 2, 9))
            .unwrap_or_else(|e| e.to_string())
    }

    #[test]
    fn fails_on_a_repeat_a_gap_or_unequal_steps() {
        assert!(outcome([&[0, 1], &[2, 3]]).contains("each of 4 samples once"));
        assert!(outcome([&[0, 1], &[2, 1]]).contains("sample 1 came twice"));
        assert!(outcome([&[0, 1], &[2]]).contains("rank 1 ended after 1"));
        assert!(outcome([&[0, 1, 4], &[2, 3]]).contains("went on"));
        assert!(outcome([&[0, 1], &[2, 13]]).contains("different buckets in step 1"));
        let gap = vec![[Ok((0, vec![0])), Ok((0, vec![]))].into_iter()];
        let error = crate::session::for_test(|session| verify(session, gap, 2, 2, 9)).unwrap_err();
        assert!(error.to_string().contains("saw 1 of 2"));
    }
}
