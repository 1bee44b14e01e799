//! `tallow check`.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use tallow_check::{Baseline, CheckConfig, DeviceChoice, Report, Status, Suite};

use crate::chart::Curve;
use crate::config_file::ConfigFile;
use crate::output::Output;
use crate::table::{Table, scaled};
use crate::{Usage, stderr};

/// Prove that data, device and logging work together, by training small models
#[derive(Args)]
#[command(
    after_help = "Examples:\n  tallow check\n  tallow check go --go data/go --device cuda\n  tallow check --out reports --baseline last-week.json"
)]
pub struct Arguments {
    /// The suites to run: go, scenes, cells, telemetry, metrics [default: all]
    #[arg(value_name = "SUITE")]
    suites: Vec<Suite>,
    /// auto, cpu, cuda or cuda:N; cuda never falls back to the CPU
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
    /// Token shards to check, instead of a made sample
    #[arg(long, value_name = "DIR")]
    go: Option<PathBuf>,
    /// Posed scenes to check, instead of made ones
    #[arg(long, value_name = "DIR")]
    scenes: Option<PathBuf>,
    /// A perturbation screen (.h5ad) to check, instead of a made one
    #[arg(long, value_name = "FILE")]
    cells: Option<PathBuf>,
    /// That screen's cache of attention, instead of one that the check fills
    #[arg(long, value_name = "CACHE", requires = "cells")]
    delta: Option<PathBuf>,
    /// TOML with the settings that the job will use, or for scenes a trainer's YAML; flags win over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Training steps in each suite [default: the suite's own]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    steps: Option<u64>,
    /// Decides the first weights, the made samples and the data's order [default: 42]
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
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let number = number.parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
    number.map(|number| number / whole).ok_or("expected a share such as 0.05 or 5%")
}

impl Arguments {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let out = self.out.clone();
        let config = self.config()?;
        let bar = stderr::progress_bar();
        let report = tallow_check::run(&config, &mut |progress| {
            bar.set_message(format!("{} {}", progress.suite, progress.check));
            bar.set_length(progress.total);
            bar.set_position(progress.done);
        })?;
        bar.finish_and_clear();
        // Rank 0 speaks for all, with its exit status too.
        let Some(report) = report else { return Ok(()) };

        let written = out.map_or(Ok(()), |out| {
            report.write(&out).map(|()| log::info!("the reports are in {}", out.display()))
        });
        add_to_step_summary(&report);
        let printed =
            if output.is_json() { output.json(&report) } else { print_tables(&report, output) };
        // The verdict comes first: a closed pipe must not turn a failure into success.
        if let Some(check) = report.failures().next() {
            written.err().inspect(|error| stderr::line("error", error));
            bail!("{} {} failed: {}", check.suite, check.name, check.detail);
        }
        written?;
        printed
    }

    fn baseline(&self) -> Result<Option<Baseline>> {
        let Some(path) = &self.baseline else { return Ok(None) };
        let mut baseline = Baseline::new(Report::read(path)?);
        let outputs = self.out.iter().flat_map(|out| Report::FILES.map(|name| out.join(name)));
        if outputs
            .flat_map(|output| output.canonicalize())
            .any(|output| path.canonicalize().is_ok_and(|path| path == output))
        {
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
        (config.suites, config.device) = (self.suites, self.device);
        (config.steps, config.seed) = (self.steps, self.seed);
        (config.go_dir, config.go) = (self.go, file.table("go")?);
        (config.scenes_dir, config.scenes) = (self.scenes, file.scenes()?);
        (config.cells_file, config.cells) = (self.cells, file.table("cells")?);
        config.cells.delta = self.delta.or(config.cells.delta);
        config.tracking_uri =
            std::env::var("MLFLOW_TRACKING_URI").ok().filter(|uri| !uri.is_empty());
        Ok(config)
    }
}

/// A summary that cannot be written does not change the verdict.
fn add_to_step_summary(report: &Report) {
    let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()) else {
        return;
    };
    let file = File::options().append(true).create(true).open(&path);
    if let Err(cause) =
        file.and_then(|mut file| file.write_all(format!("\n{}", report.to_markdown()).as_bytes()))
    {
        log::warn!("{}: cannot add the summary: {cause}", path.display());
    }
}

fn print_tables(report: &Report, output: &mut Output) -> Result<()> {
    let (mut checks, mut trainings) = (Table::default(), Table::default());
    for check in &report.checks {
        checks.push([
            ("suite", check.suite.to_string()),
            ("check", check.name.clone()),
            (
                "status",
                if check.status == Status::Failed { "FAILED" } else { check.status.name() }.into(),
            ),
            ("detail", check.detail.clone()),
        ]);
    }
    for training in &report.trainings {
        let [first, last] = [training.losses.first(), training.losses.last()]
            .map(|loss| *loss.unwrap_or(&f64::NAN));
        trainings.push([
            ("suite", training.suite.to_string()),
            (
                "loss",
                format!(
                    "{first:.3} {} {last:.3}",
                    Curve::from_iter(training.losses.clone()).sparkline(30)
                ),
            ),
            ("speed", format!("{} {}/s", scaled(training.units_per_second), training.unit)),
            ("waiting for data", format!("{:.1}%", training.waiting_share * 100.0)),
        ]);
    }
    let count = |status| report.checks.iter().filter(|check| check.status == status).count();
    let [passed, failed, skipped] = [Status::Passed, Status::Failed, Status::Skipped].map(count);
    output.tables(&[checks, trainings])?;
    output.text(&format!("\ncheck: {passed} passed, {failed} failed, {skipped} skipped\n"))
}
