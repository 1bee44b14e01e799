use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use serde_json::json;
use tallow_mlflow::Point;
use tallow_runs::{EventFiles, RunInfo, Runs};

use super::describe::{run_json, run_row};
use super::follow::follow;
use super::names::find_all;
use crate::Usage;
use crate::csv::csv_text;
use crate::output::{Output, json_number};
use crate::stderr::each_sound;

/// Print the points of runs, or write them for TensorBoard
#[derive(Args)]
#[command(after_help = "Examples:
  tallow runs export baseline --format csv > baseline.csv
  tallow runs export baseline warm-up --format tensorboard --out logdir")]
pub struct Arguments {
    /// Ids, names, or the starts or ends of ids. With several, each point names its run
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<String>,
    /// CSV, JSON Lines, or TensorBoard's event files [default: csv]
    #[arg(long)]
    format: Option<Format>,
    /// TensorBoard's logdir, in which each run gets a folder
    #[arg(long, value_name = "DIR", required_if_eq("format", "tensorboard"))]
    out: Option<PathBuf>,
    /// Keep TensorBoard's files up to date until the runs end
    #[arg(long, short, requires = "out")]
    follow: bool,
    /// Also print the points that a resume has superseded
    #[arg(long, conflicts_with = "out")]
    all: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Csv,
    Json,
    Tensorboard,
}

impl Arguments {
    pub fn run(self, folder: &Runs, output: &mut Output) -> Result<()> {
        if self.out.is_some() && self.format != Some(Format::Tensorboard) {
            bail!(Usage("--out is for --format tensorboard; CSV and JSON are printed".into()));
        }
        let runs = find_all(folder, &self.runs)?;
        match &self.out {
            Some(logdir) => self.write_events(&runs, logdir, output),
            None => self.print_points(&runs, output),
        }
    }

    fn write_events(&self, runs: &[RunInfo], logdir: &Path, output: &mut Output) -> Result<()> {
        let exported = runs.iter().map(|run| EventFiles::export(run, logdir));
        let mut files = exported.collect::<Result<Vec<_>, _>>()?;
        let mut latest = runs.to_vec();
        if self.follow {
            follow(runs, |runs| {
                latest = runs.into();
                Ok(files.iter_mut().try_for_each(EventFiles::update)?)
            })?;
        }
        for (run, files) in latest.iter().zip(files) {
            let folder = files.folder().display().to_string();
            let mut json = run_json(run);
            json["points"] = files.points().into();
            json["folder"] = folder.as_str().into();
            let written = [("points", files.points().to_string()), ("folder", folder)];
            output.item(&json, run_row(run).into_iter().chain(written))?;
        }
        Ok(())
    }

    fn print_points(&self, runs: &[RunInfo], output: &mut Output) -> Result<()> {
        let as_json = self.format.map_or(output.is_json(), |format| format == Format::Json);
        let are_several = runs.len() > 1;
        if !as_json {
            output.text("key,step,value,timestamp")?;
            output.text(if are_several { ",id,name\n" } else { "\n" })?;
        }
        let points_of = |run| -> Box<dyn Iterator<Item = _>> {
            match self.points(run) {
                Ok(points) => Box::new(points.map(move |point| Ok((point?, run)))),
                Err(error) => Box::new([Err(error)].into_iter()),
            }
        };
        let mut csv = CsvRows::default();
        each_sound(runs.iter().flat_map(points_of), |(point, run)| {
            let run = if are_several { Some(run) } else { None };
            if as_json { print_json(&point, run, output) } else { csv.print(point, run, output) }
        })
    }

    fn points(&self, run: &RunInfo) -> Result<Points, tallow_runs::Error> {
        Ok(if self.all { Box::new(run.points()?) } else { Box::new(run.latest_points()?) })
    }
}

type Points = Box<dyn Iterator<Item = Result<Point, tallow_runs::Error>>>;

fn print_json(point: &Point, run: Option<&RunInfo>, output: &mut Output) -> Result<()> {
    let Point { key, step, value, timestamp_ms } = point;
    let value = json_number(*value);
    let mut json = json!({"key": **key, "step": step, "value": value, "timestamp": timestamp_ms});
    if let Some(run) = run {
        json["id"] = run.id.as_str().into();
        json["name"] = run.name.as_str().into();
    }
    output.json(&json)
}

/// Prints points as rows of CSV. Escaping takes longer than a row's numbers, so each key and each run
/// is escaped once.
#[derive(Default)]
struct CsvRows {
    keys: HashMap<Arc<str>, String>,
    /// The id of the run of the last row, and that run's cells.
    run: (String, String),
}

impl CsvRows {
    fn print(&mut self, point: Point, run: Option<&RunInfo>, output: &mut Output) -> Result<()> {
        let Point { key, step, value, timestamp_ms } = point;
        let key = self.keys.entry(key).or_insert_with_key(|key| csv_text(key));
        let (run_id, run_cells) = &mut self.run;
        if let Some(run) = run
            && run.id != *run_id
        {
            run_id.clone_from(&run.id);
            *run_cells = format!(",{},{}", csv_text(&run.id), csv_text(&run.name));
        }
        if value == f64::NEG_INFINITY {
            // A spreadsheet takes `-inf` for a formula, but this for the number that it overflows to.
            return writeln!(output, "{key},{step},-1e999,{timestamp_ms}{run_cells}");
        }
        writeln!(output, "{key},{step},{value:?},{timestamp_ms}{run_cells}")
    }
}
