//! `tallow bench`: our side of each comparison, with the flags and keys of the peer's script.

mod cells;
mod delta;
mod flat;
#[cfg(feature = "check")]
mod gpt;
#[cfg(feature = "check")]
mod kernels;
mod log;
mod scenes;
#[cfg(feature = "smi")]
mod smi;
#[cfg(feature = "smi")]
mod soak;
mod tokens;

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::{Map, Value};

use crate::output::Output;
use crate::table::scaled;

#[derive(Subcommand)]
pub enum Command {
    Tokens(tokens::Arguments),
    Flat(flat::Arguments),
    Scenes(scenes::Arguments),
    Cells(cells::Arguments),
    Delta(delta::Arguments),
    #[cfg(feature = "check")]
    Gpt(gpt::Arguments),
    #[cfg(feature = "check")]
    Kernels(kernels::Arguments),
    Log(log::Arguments),
    #[cfg(feature = "smi")]
    Smi(smi::Arguments),
    #[cfg(feature = "smi")]
    Soak(soak::Arguments),
}

/// Named results.
type Figures = Vec<(&'static str, Value)>;

/// Stands in for training.
#[derive(Args)]
struct Step {
    /// Keep the main thread busy for so long after each batch
    #[arg(long, value_name = "NS", default_value_t = 0)]
    step_ns: u64,
}

impl Step {
    fn take(&self) {
        if self.step_ns > 0 {
            let start = Instant::now();
            while start.elapsed() < Duration::from_nanos(self.step_ns) {}
        }
    }
}

impl Command {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let mut figures = match self {
            Self::Tokens(arguments) => arguments.measure()?,
            Self::Flat(arguments) => arguments.measure()?,
            Self::Scenes(arguments) => arguments.measure()?,
            Self::Cells(arguments) => arguments.measure()?,
            Self::Delta(arguments) => arguments.measure()?,
            #[cfg(feature = "check")]
            Self::Gpt(arguments) => arguments.measure()?,
            #[cfg(feature = "check")]
            Self::Kernels(arguments) => return arguments.run(output),
            Self::Log(arguments) => arguments.measure()?,
            #[cfg(feature = "smi")]
            Self::Smi(arguments) => arguments.measure()?,
            #[cfg(feature = "smi")]
            Self::Soak(arguments) => arguments.measure()?,
        };
        figures.extend(memory_bytes("VmHWM:").map(|bytes| ("peak_rss_bytes", bytes.into())));
        let shown = |value: &Value| match value.as_f64() {
            Some(small) if small < 1.0 => format!("{small:.4}"),
            Some(large) => scaled(large),
            None => value.to_string(),
        };
        let json: Map<_, _> =
            figures.iter().map(|(key, value)| (key.to_string(), value.clone())).collect();
        output.item(&json, figures.iter().map(|(key, value)| (*key, shown(value))))
    }
}

#[cfg(feature = "check")]
fn first_gpu() -> Result<candle_core::Device> {
    anyhow::ensure!(
        candle_core::utils::cuda_is_available(),
        "--cuda needs a build with CUDA: build with `--features cuda`"
    );
    Ok(tallow_train::Group::alone().device()?)
}

/// One of the kernel's figures for this process.
fn memory_bytes(label: &str) -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(label))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}
