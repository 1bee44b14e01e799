//! What the benchmarks measure with.

use std::time::{Duration, Instant};

use clap::Args;
use serde_json::Value;

/// Named results.
pub(super) type Figures = Vec<(&'static str, Value)>;

/// Stands in for training.
#[derive(Args)]
pub(super) struct Step {
    /// Keep the main thread busy for so long after each batch
    #[arg(long, value_name = "NS", default_value_t = 0)]
    step_ns: u64,
}

impl Step {
    pub(super) fn take(&self) {
        if self.step_ns > 0 {
            let start = Instant::now();
            while start.elapsed() < Duration::from_nanos(self.step_ns) {}
        }
    }
}

#[cfg(feature = "check")]
pub(super) fn first_gpu() -> anyhow::Result<candle_core::Device> {
    anyhow::ensure!(
        candle_core::utils::cuda_is_available(),
        "--cuda needs a build with CUDA: build with `--features cuda`"
    );
    Ok(tallow_train::Group::alone().device()?)
}

/// The memory figure that has this label in `/proc/self/status`.
pub(super) fn memory_bytes(label: &str) -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(label))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}
