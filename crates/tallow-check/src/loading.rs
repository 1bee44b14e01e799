//! The check `loading`: how fast the job's own loader is, and how much memory it takes.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use tallow_files::Traffic;
use tallow_loader::{Dataset, Loader, LoaderConfig, Shard};

use crate::Loading;
use crate::finding::{Finding, counted};
use crate::session::{Session, Skip};

/// The check takes batches for at least this long. Until it has had `ENOUGH_BATCHES`, it goes on
/// for up to `LONGEST`.
const SHORTEST: Duration = Duration::from_secs(1);
const SHORTEST_ON_SYNTHETIC_DATA: Duration = Duration::from_millis(200);
const LONGEST: Duration = Duration::from_secs(10);
const ENOUGH_BATCHES: u64 = 16;
const BETWEEN_READINGS: Duration = Duration::from_millis(5);

/// Loads the dataset of `opened` as `config` says, on one of the job's ranks.
pub(crate) fn measure<D>(
    session: &mut Session<'_>,
    opened: &Loader<D>,
    config: LoaderConfig,
    batch: &str,
) -> Result<String>
where
    D: Dataset<Error: Into<anyhow::Error>>,
{
    let loader = job_loader(session, opened, config)?;
    let is_synthetic = session.config.is_synthetic(session.suite);
    let shortest = if is_synthetic { SHORTEST_ON_SYNTHETIC_DATA } else { SHORTEST };
    let before = Traffic::so_far();
    let (batches_per_second, peak_rss_bytes) = with_peak_memory(|| pace(&loader, shortest));
    let batches_per_second = batches_per_second?;
    let traffic = loader.dataset().is_remote().then(|| before.since());
    session.report.loadings.push(Loading {
        suite: session.suite,
        batches_per_second,
        peak_rss_bytes,
        requests: traffic.map(|traffic| traffic.requests),
        fetched_bytes: traffic.map(|traffic| traffic.fetched_bytes),
        cache_hit_rate: traffic.and_then(|traffic| traffic.hit_rate()),
    });

    let workers = describe_workers(loader.config());
    let mut detail = format!("{batches_per_second:.1} batches/s of {batch}, on {workers}");
    if let Some(bytes) = peak_rss_bytes {
        detail += &format!("; peak memory {} MB", bytes / 1_000_000);
    }
    if let Some(traffic) = traffic {
        detail += &describe(traffic, before);
    }
    if let Some(step_time) = session.config.step_time {
        match keeps_up(batches_per_second, step_time) {
            Ok(verdict) => detail += &format!("; {verdict}"),
            Err(finding) => session.find([finding]),
        }
    }
    Ok(detail)
}

/// The check is skipped if the data are too small for one of the job's steps.
fn job_loader<D: Dataset>(
    session: &mut Session<'_>,
    opened: &Loader<D>,
    mut config: LoaderConfig,
) -> Result<Loader<D>> {
    config.shard = match session.config.world_size {
        Some(ranks) => Shard::new(0, ranks)?,
        None => session.ranks.group.shard(),
    };
    // The default batch size may not be the job's. So data that are too small get a warning only if
    // the user chose the batch size or the number of ranks.
    let has_own_size = config.batch_size != LoaderConfig::default().batch_size
        || !opened.dataset().buckets().is_empty();
    let is_asked_for = has_own_size || config.shard.world_size() > 1;
    match opened.with_config(config) {
        Err(error @ tallow_loader::Error::TooSmall { .. }) => {
            if is_asked_for {
                session.find([Finding::warning(format!("the job would not start: {error}"))]);
            }
            bail!(Skip(error.to_string()))
        }
        loader => Ok(loader?),
    }
}

fn describe_workers(config: &LoaderConfig) -> String {
    let threads = counted(config.worker_threads(), "thread");
    format!("{threads} as rank {} of {}", config.shard.rank(), config.shard.world_size())
}

/// The checks before this one have read the data too, so what they fetched is told beside it.
fn describe(traffic: Traffic, before: Traffic) -> String {
    let fetched = |traffic: Traffic| {
        format!(
            "{} for {:.1} MB",
            counted(traffic.requests as usize, "request"),
            traffic.fetched_bytes as f64 / 1e6
        )
    };
    format!(
        "; {}, with a cache hit rate of {:.0}% (after {} in the checks before)",
        fetched(traffic),
        100.0 * traffic.hit_rate().unwrap_or(1.0),
        fetched(before)
    )
}

/// Batches a second. The clock starts before the workers do, so that none is loaded ahead of it.
fn pace<D>(loader: &Loader<D>, shortest: Duration) -> Result<f64>
where
    D: Dataset<Error: Into<anyhow::Error>>,
{
    let start = Instant::now();
    let mut batches = loader.epochs(..);
    let mut count = 0;
    for batch in &mut batches {
        batch.map_err(Into::into)?;
        count += 1;
        let time_limit = if count < ENOUGH_BATCHES { LONGEST } else { shortest };
        if start.elapsed() >= time_limit {
            break;
        }
    }
    let pace = count as f64 / start.elapsed().as_secs_f64();
    // In a job the queue of batches loaded ahead is full, and that is when memory peaks.
    let to_fill = Duration::from_secs_f64(loader.config().prefetch_depth() as f64 / pace);
    std::thread::sleep((to_fill + 2 * BETWEEN_READINGS).min(LONGEST));
    Ok(pace)
}

fn keeps_up(batches_per_second: f64, step: Duration) -> Result<String, Finding> {
    let headroom = batches_per_second * step.as_secs_f64();
    if headroom >= 1.0 {
        return Ok(format!("it keeps up with a step of {step:?}, at {headroom:.1} times the pace"));
    }
    Err(Finding::warning(format!(
        "the loader does not keep up: a batch takes {:.1?} and a step {step:?}, so the device \
         would wait {:.0}% of the time; give each rank more `threads` and cores, or smaller files",
        Duration::from_secs_f64(1.0 / batches_per_second),
        100.0 * (1.0 - headroom)
    )))
}

/// Samples the resident memory while `work` runs. The kernel's own peak would cover earlier checks.
fn with_peak_memory<T>(work: impl FnOnce() -> T) -> (T, Option<u64>) {
    let (working, ended) = channel::<()>();
    let watch = move || {
        let mut peak = resident_bytes();
        while ended.recv_timeout(BETWEEN_READINGS) == Err(RecvTimeoutError::Timeout) {
            peak = peak.max(resident_bytes());
        }
        peak
    };
    let watcher = std::thread::spawn(watch);
    let outcome = work();
    drop(working);
    (outcome, watcher.join().ok().flatten())
}

fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loader_slower_than_the_step_is_told_how_long_the_device_waits() {
        let step = Duration::from_millis(120);
        assert!(keeps_up(25.0, step).unwrap().ends_with("120ms, at 3.0 times the pace"));
        let slow = keeps_up(5.0, step).unwrap_err().text;
        assert!(slow.contains("takes 200.0ms and a step 120ms, so the device would wait 40%"));
    }
}
