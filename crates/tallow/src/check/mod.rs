//! `tallow check`.

mod print;
mod reports;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use tallow_check::{Baseline, CheckConfig, DeviceChoice, Event, Report, Suite};
use tallow_tokens::TokenSource;

use self::reports::Reports;
use crate::config_file::ConfigFile;
use crate::output::Output;
use crate::tokens::RowFlags;
use crate::{Usage, stderr};

/// Prove that data, device and logging work together, by training small models
#[derive(Args)]
#[command(
    after_help = "Examples:\n  tallow check\n  tallow check device\n  tallow check go --go data/go --device cuda\n  tallow check tokens --tokens data/train.bin --dtype u16\n  tallow check scenes --scenes data/scenes --config job.toml --step-time 120ms --deny-warnings\n  tallow check --out reports --baseline last-week.json"
)]
pub struct Arguments {
    /// The suites to run: device, go, tokens, scenes, cells, telemetry, metrics [default: all; tokens only with --tokens]
    #[arg(value_name = "SUITE")]
    suites: Vec<Suite>,
    /// auto, cpu, cuda, cuda:N or metal; only auto falls back to the CPU
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
    /// Token shards to check, instead of synthetic ones
    #[arg(long, value_name = "DIR")]
    go: Option<PathBuf>,
    /// A token file or folder to check; give it again for each source of a mix
    #[arg(long, value_name = "PATH[=WEIGHT]")]
    tokens: Vec<TokenSource>,
    #[command(flatten)]
    rows: RowFlags,
    /// Posed scenes or their store to check, instead of synthetic ones
    #[arg(long, value_name = "DIR")]
    scenes: Option<PathBuf>,
    /// A screen (.h5ad, Zarr or a store) to check, instead of a synthetic one; repeat it for several files
    #[arg(long, value_name = "FILE")]
    cells: Vec<PathBuf>,
    /// That screen's cache of attention, instead of one that the check fills
    #[arg(long, value_name = "CACHE", requires = "cells")]
    delta: Option<PathBuf>,
    /// TOML with the settings that the job will use, or for scenes a trainer's YAML; flags win over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Training steps in each suite [default: the suite's own]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    steps: Option<u64>,
    /// How long a step of the job takes, such as 120ms; warns if the loader would not keep up
    #[arg(long, value_name = "TIME", value_parser = duration)]
    step_time: Option<Duration>,
    /// The job's ranks, for measuring the loader of one [default: as many as run the check]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    world_size: Option<u32>,
    /// Fail a check that has a warning
    #[arg(long)]
    deny_warnings: bool,
    /// Decides the first weights, the synthetic data and the data's order [default: 42]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Write report.json, junit.xml and report.html here
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// An earlier report.json; a suite fails if its loss has risen past the margin
    #[arg(long, value_name = "REPORT")]
    baseline: Option<PathBuf>,
    /// How much higher than the baseline's a loss may be, such as 0.05 or 5% [default: 10%]
    #[arg(long, value_name = "SHARE", requires = "baseline", value_parser = share)]
    loss_margin: Option<f64>,
    /// How much lower than the baseline's the throughput may be [default: any]
    #[arg(long, value_name = "SHARE", requires = "baseline", value_parser = share)]
    throughput_margin: Option<f64>,
}

fn share(text: &str) -> Result<f64, &'static str> {
    let share = match text.strip_suffix('%') {
        Some(percent) => percent.parse::<f64>().map(|percent| percent / 100.0),
        None => text.parse::<f64>(),
    };
    match share {
        Ok(share) if share.is_finite() && share >= 0.0 => Ok(share),
        _ => Err("expected a share such as 0.05 or 5%"),
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let time = humantime::parse_duration(text).ok().filter(|time| !time.is_zero());
    time.ok_or("expected a time such as 120ms or 1.5s")
}

impl Arguments {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let reports = Reports { folder: self.out.clone(), is_json: output.is_json() };
        let config = self.config()?;
        if let Some(folder) = &reports.folder {
            Report::check_folder(folder)?;
        }
        let bar = stderr::progress_bar();
        let report = tallow_check::run(&config, &mut |event| match event {
            Event::Began(unfinished) => reports.write_ahead(unfinished),
            Event::Ended(check) => print::check(check, output),
            Event::Emulated => print::emulated(output),
            Event::Progress(progress) => {
                bar.set_message(format!("{} {}", progress.suite, progress.check));
                bar.set_length(progress.total);
                bar.set_position(progress.done);
            }
            _ => {}
        })?;
        bar.finish_and_clear();
        // Only rank 0 gets a report. Its output and its exit status stand for all ranks.
        let Some(report) = report else { return Ok(()) };

        let written = reports.write(&report);
        let printed = print::summary(&report, output);
        // The verdict comes first: a closed pipe must not turn a failure into success.
        if let Some(check) = report.failures().next() {
            if let Err(error) = written {
                stderr::line("error", error);
            }
            bail!("{} {} failed: {}", check.suite, check.name, check.detail);
        }
        written?;
        printed
    }

    fn baseline(&self) -> Result<Option<Baseline>> {
        let Some(path) = &self.baseline else { return Ok(None) };
        let mut baseline = Baseline::new(Report::read(path)?);
        let mut outputs = self.out.iter().flat_map(|out| Report::FILES.map(|name| out.join(name)));
        if outputs.any(|output| tallow_files::check_apart(&output, path).is_err()) {
            bail!(Usage(format!(
                "{}: this run's report would replace its baseline; copy it out of --out first",
                path.display()
            )));
        }
        baseline.loss_margin = self.loss_margin.unwrap_or(baseline.loss_margin);
        baseline.throughput_margin = self.throughput_margin;
        Ok(Some(baseline))
    }

    fn config(self) -> Result<CheckConfig> {
        let file = ConfigFile::read(self.config.as_deref())?;
        let mut config = CheckConfig::default();
        config.baseline = self.baseline()?;
        config.suites = self.suites;
        config.device = self.device;
        config.steps = self.steps;
        config.step_time = self.step_time;
        config.world_size = self.world_size.map(|ranks| ranks as usize);
        config.deny_warnings = self.deny_warnings;
        config.seed = self.seed;
        config.go_dir = self.go;
        config.go = file.table_if_any("go")?;
        config.token_sources = self.tokens;
        if !config.token_sources.is_empty() || config.suites.contains(&Suite::Tokens) {
            config.tokens = file.table_if_any("tokens")?;
            self.rows.apply(&mut config.tokens);
        }
        config.scenes_dir = self.scenes;
        config.scenes = file.scenes_if_any()?;
        let mut screens = self.cells.into_iter();
        config.cells_file = screens.next();
        config.more_cells_files = screens.collect();
        config.cells = file.table_if_any("cells")?;
        config.cells.delta = self.delta.or(config.cells.delta);
        config.tracking_uri =
            std::env::var("MLFLOW_TRACKING_URI").ok().filter(|uri| !uri.is_empty());
        Ok(config)
    }
}
