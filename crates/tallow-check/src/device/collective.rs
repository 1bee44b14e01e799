//! The check `collective`: the ranks' sums are right, and no rank holds the others back.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use candle_core::Tensor;

use crate::Speed;
use crate::finding::{Finding, counted};
use crate::session::Session;
use crate::skip::Skip;

const REPEATS: u32 = 5;
/// The numbers are below this prime, so that the sums of 60,000 ranks are exact in `f32`.
const PERIOD: usize = 251;

/// What is compared, and the share of the others' median below which a GPU is slow.
type Figure = (&'static str, fn(&Speed) -> Option<f64>, f64);

const GPU_FIGURES: &[Figure] = &[
    ("multiplies f32", |speed| Some(speed.f32_gflops), 0.75),
    ("multiplies bf16", |speed| speed.bf16_gflops, 0.75),
    ("takes data", |speed| Some(speed.to_device_bytes_per_second), 0.5),
    ("returns data", |speed| Some(speed.from_device_bytes_per_second), 0.5),
];
/// Cores are shared with other work, so their figures vary more.
const CPU_FIGURES: &[Figure] = &[("multiplies f32", |speed| Some(speed.f32_gflops), 0.5)];

pub(super) fn verify(session: &mut Session<'_>) -> Result<String> {
    let ranks = session.ranks.count();
    let has_nccl = cfg!(feature = "nccl") && session.device.is_cuda();
    if ranks == 1 && !has_nccl {
        bail!(Skip("there is one rank".into()));
    }
    if session.ranks.group.is_first() {
        let figures = if session.device.is_cpu() { CPU_FIGURES } else { GPU_FIGURES };
        let slow = stragglers(&session.report.speeds, figures);
        session.find(slow.into_iter().map(Finding::warning));
    }
    // Every rank must sum as many numbers, even where some have no GPU.
    let has_cpu = session.ranks.together(|group| group.any(session.device.is_cpu()))?;
    let numbers = if has_cpu || session.report.emulated { 1 << 20 } else { 16 << 20 };
    let time = time_all_reduce(session, numbers)?;
    let bytes = numbers * size_of::<f32>();
    let exact =
        format!("an all-reduce of {} MiB over {} is exact", bytes >> 20, counted(ranks, "rank"));
    if ranks == 1 {
        return Ok(format!("{exact}, through NCCL"));
    }
    if session.report.emulated {
        return Ok(exact);
    }
    Ok(format!(
        "{exact}, and takes {:.1} ms ({:.2} GB/s)",
        time.as_secs_f64() * 1e3,
        bytes as f64 / time.as_secs_f64() / 1e9
    ))
}

fn time_all_reduce(session: &Session<'_>, numbers: usize) -> Result<Duration> {
    let term = |rank: usize, index: usize| ((rank + index) % PERIOD) as f32;
    let rank = session.ranks.group.shard().rank();
    let own = Tensor::from_iter((0..numbers).map(|index| term(rank, index)), &session.device)?;
    let (sums, time) = session.ranks.together(|group| {
        // The first sum is not timed, since it also connects the ranks.
        let mut sums = vec![group.sum(&own)?];
        group.synchronize()?;
        own.device().synchronize()?;
        group.any(false)?;
        let start = Instant::now();
        for _ in 0..REPEATS {
            sums.push(group.sum(&own)?);
        }
        group.synchronize()?;
        own.device().synchronize()?;
        Ok((sums, start.elapsed() / REPEATS))
    })?;

    let sum_at = |index| (0..session.ranks.count()).map(|rank| term(rank, index)).sum();
    let expected: Vec<f32> = (0..PERIOD).map(sum_at).collect();
    for sum in sums {
        let found = sum.to_vec1::<f32>()?;
        for (index, (found, expected)) in found.iter().zip(expected.iter().cycle()).enumerate() {
            ensure!(
                found == expected,
                "element {index} of an all-reduce is {found} on rank {rank}, not {expected}"
            );
        }
    }
    Ok(time)
}

fn stragglers(speeds: &[Speed], figures: &[Figure]) -> Vec<String> {
    let mut warnings = Vec::new();
    for speed in speeds {
        let lags: Vec<_> = figures.iter().filter_map(|figure| lag(speed, speeds, figure)).collect();
        if !lags.is_empty() {
            warnings.push(format!(
    "{} {} of the other ranks' speed, and every step will wait for it; leave it out, or find what slows it",
    speed.name(),
    lags.join(" and ")
    ));
        }
    }
    warnings
}

/// Such as `takes data at 40%`, if this rank is too far behind the others in this figure.
fn lag(speed: &Speed, speeds: &[Speed], &(what, figure, limit): &Figure) -> Option<String> {
    let others = speeds.iter().filter(|other| other.rank != speed.rank).filter_map(figure);
    let share = figure(speed)? / median(others.collect())?;
    (share < limit).then(|| format!("{what} at {:.0}%", share * 100.0))
}

/// For an even count, the higher of the two middle values.
fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

#[cfg(test)]
mod tests {
    use tallow_loader::Shard;
    use tallow_train::{Collective, Group};

    use super::*;
    use crate::ranks::Ranks;
    use crate::session::for_test;

    #[test]
    fn a_slow_rank_is_named_with_its_host_and_card() {
        let speed = |(rank, (f32_gflops, copies))| Speed {
            rank,
            host: format!("node{rank}"),
            card: "H100".into(),
            f32_gflops,
            bf16_gflops: None,
            to_device_bytes_per_second: copies,
            from_device_bytes_per_second: 10.0,
        };
        let figures = [(100.0, 10.0), (90.0, 8.0), (60.0, 3.0), (140.0, 10.0)];
        let found =
            stragglers(&Vec::from_iter(figures.into_iter().enumerate().map(speed)), GPU_FIGURES);
        let [only] = &found[..] else { panic!("{found:?}") };
        assert!(
            only.starts_with(
                "rank 2 (H100 on node2) multiplies f32 at 60% and takes data at 30% of"
            )
        );
    }

    /// The first of two ranks, in a network that drops the other's numbers.
    struct Deaf;

    impl Collective for Deaf {
        fn shard(&self) -> Shard {
            Shard::new(0, 2).unwrap()
        }

        fn local_rank(&self) -> usize {
            0
        }

        fn sum(&self, values: &Tensor) -> candle_core::Result<Tensor> {
            Ok(values.clone())
        }
    }

    #[test]
    fn a_wrong_sum_fails() {
        let error = for_test(|session| {
            session.ranks = Ranks::new(Group::new(Deaf));
            verify(session).unwrap_err()
        });
        assert_eq!(error.to_string(), "element 0 of an all-reduce is 0 on rank 0, not 1");
    }
}
