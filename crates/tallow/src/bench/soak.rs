use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use tallow_go::{GoConfig, GoDataset};
use tallow_mlflow::{Run, RunConfig};
use tallow_runs::Runs;

use super::Figures;

/// Load DIR/train with logging and telemetry, and show what the process holds after a tenth and at the end
#[derive(Args)]
#[command(after_help = "Example:\n  tallow bench soak data/go --steps 1000000")]
pub struct Arguments {
    /// The folder that holds train
    dir: PathBuf,
    /// Batches to load
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = clap::value_parser!(u64).range(10..))]
    steps: u64,
    /// Records in a batch
    #[arg(long, value_name = "N", default_value_t = 32)]
    batch: usize,
}

impl Arguments {
    pub fn measure(self) -> Result<Figures> {
        let folder = tallow_files::Temporary::folder()?;
        let mut run = RunConfig::default();
        run.runs = Runs::in_folder(folder.path());
        let mut config = GoConfig::default();
        config.batch_size = self.batch;
        let log = Run::start("tallow-bench", "soak", run)?;
        let _telemetry = tallow_telemetry::record(log.recorder());
        let count = |folder| std::fs::read_dir(folder).ok().map(|entries| entries.count() as u64);

        let start = Instant::now();
        let mut held = Vec::new();
        for (step, batch) in
            (1..=self.steps).zip(GoDataset::open(&self.dir, config)?.train()?.epochs(..))
        {
            log.add("rows", batch?.real_rows);
            log.max("seconds", move || start.elapsed().as_secs_f64());
            log.commit(step)?;
            if step == self.steps / 10 || step == self.steps {
                held.push([
                    super::memory_bytes("VmRSS:"),
                    count("/proc/self/task"),
                    count("/proc/self/fd"),
                ]);
            }
        }
        let rate = ("steps_per_s", (self.steps as f64 / start.elapsed().as_secs_f64()).into());
        let names = ["rss_bytes", "threads", "open_files"].into_iter().enumerate();
        Ok(names
            .map(|(at, name)| (name, json!(Vec::from_iter(held.iter().map(|held| held[at])))))
            .chain([rate])
            .collect())
    }
}
