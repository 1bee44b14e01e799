use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use tallow_mlflow::{Client, ClientConfig, Reduce, Run, RunConfig};
use tallow_runs::Runs;

use super::Figures;

/// Time what logging costs a training loop, commits included
#[derive(Args)]
#[command(after_help = "Example:\n  tallow bench log --keys 100 --steps 1000")]
pub struct Arguments {
    /// A tracking server to mirror to, in the experiment tallow-bench [default: none]
    tracking_uri: Option<String>,
    /// Keys that get a value at each step
    #[arg(long, value_name = "N", default_value_t = 100)]
    keys: usize,
    /// Steps; every tenth reports
    #[arg(long, value_name = "N", default_value_t = 1000)]
    steps: u64,
    /// How long each run's end waits for the server
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    wait: u64,
    /// The peer's flag, accepted so that one command line serves both
    #[arg(long, hide = true)]
    asynchronous: bool,
}

impl Arguments {
    pub fn measure(self) -> Result<Figures> {
        let folder = tallow_files::Temporary::folder()?;
        let mut config = RunConfig::default();
        config.client = match &self.tracking_uri {
            Some(uri) => Some(Client::with_config(uri, ClientConfig::from_env()?)?),
            None => None,
        };
        config.runs = Runs::in_folder(folder.path());
        config.end_timeout = Duration::from_secs(self.wait);
        let keys: Vec<_> =
            (0..self.keys).map(|key| format!("layer{}/metric{}", key / 4, key % 4)).collect();

        let run = Run::start("tallow-bench", "by handle", config.clone())?;
        let handles: Vec<_> = keys.iter().map(|key| run.metric(key, Reduce::Mean)).collect();
        let by_handle = self
            .time(&run, |value| handles.iter().for_each(|handle| handle.add(black_box(value))))?;
        run.end()?;

        let run = Run::start("tallow-bench", "by name", config)?;
        let start = Instant::now();
        let by_name =
            self.time(&run, |value| keys.iter().for_each(|key| run.add(key, black_box(value))))?;
        let is_stored = run.end()?.unsent.is_none();
        Ok(vec![
            ("ns_per_value", by_name.into()),
            ("ns_per_value_by_handle", by_handle.into()),
            ("stored_s", is_stored.then(|| start.elapsed().as_secs_f64()).into()),
        ])
    }

    fn time(&self, run: &Run, log_all: impl Fn(f64)) -> Result<f64> {
        let start = Instant::now();
        for step in 1..=self.steps {
            log_all(1.0 / step as f64);
            run.commit(step)?;
        }
        Ok(start.elapsed().as_nanos() as f64 / (self.keys as f64 * self.steps as f64))
    }
}
