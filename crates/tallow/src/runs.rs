//! `tallow runs`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use clap::{Args, Subcommand, ValueEnum};
use serde_json::{Value, json};
use tallow_mlflow::{Client, ClientConfig, Point};
use tallow_runs::{Entry, RunInfo, Runs};

use crate::Usage;
use crate::chart::Curve;
use crate::output::{Output, json_number};
use crate::stderr::each_sound;
use crate::table::{Table, significant};

/// List, show, export and sync the journals of runs
#[derive(Args)]
#[command(after_help = "Example:\n  tallow runs list")]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The folder of runs [default: $TALLOW_RUNS, else tallow-runs]
    #[arg(long, global = true, value_name = "DIR")]
    dir: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// List the runs, oldest first
    #[command(after_help = "Example:\n  tallow runs list --dir tallow-runs")]
    List,
    /// Show a run's params, tags and curves
    #[command(after_help = "Example:\n  tallow runs show baseline")]
    Show {
        /// A run's id, its name, or the start or end of its id
        run: String,
    },
    /// Print every point of a run
    #[command(after_help = "Example:\n  tallow runs export baseline --format csv > baseline.csv")]
    Export {
        /// A run's id, its name, or the start or end of its id
        run: String,
        /// CSV, or JSON Lines [default: csv]
        #[arg(long)]
        format: Option<Format>,
    },
    /// Send an MLflow server what it lacks of these runs, or of all
    #[command(after_help = "Example:\n  tallow runs sync --uri http://127.0.0.1:5000")]
    Sync {
        /// Ids, names, or the starts or ends of ids
        #[arg(value_name = "RUN")]
        runs: Vec<String>,
        /// The tracking server
        #[arg(long, env = "MLFLOW_TRACKING_URI", hide_env_values = true)]
        uri: String,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Csv,
    Json,
}

impl Arguments {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let folder = self.dir.map_or_else(Runs::default, Runs::in_folder);
        match self.command {
            Command::List => {
                each_sound(folder.list()?, |run| output.item(&run_json(&run), run_row(&run)))
            }
            Command::Show { run } => show(&folder.find(&run)?, output),
            Command::Export { run, format } => {
                let as_json = format.map_or(output.is_json(), |format| format == Format::Json);
                export(&folder.find(&run)?, as_json, output)
            }
            Command::Sync { runs, uri } => {
                let client = Client::with_config(&uri, ClientConfig::from_env()?)
                    .map_err(|error| Usage(error.to_string()))?;
                let runs = if runs.is_empty() {
                    folder.list()?
                } else {
                    runs.iter().map(|run| folder.find(run)).collect()
                };
                sync(&client, runs, output)
            }
        }
    }
}

fn run_json(run: &RunInfo) -> Value {
    let RunInfo { id, experiment, name, status, started_ms, .. } = run;
    json!({"id": id, "experiment": experiment, "name": name, "status": status.to_string(), "started": started_ms})
}

fn run_row(run: &RunInfo) -> Vec<(&'static str, String)> {
    const YEAR_10000_MS: u64 = 253_402_300_799_000;
    let started = humantime::format_rfc3339_seconds(
        UNIX_EPOCH + Duration::from_millis(run.started_ms.min(YEAR_10000_MS)),
    );
    vec![
        ("id", run.id.clone()),
        ("experiment", run.experiment.clone()),
        ("name", run.name.clone()),
        ("status", run.status.to_string()),
        ("started", started.to_string()),
    ]
}

fn show(run: &RunInfo, output: &mut Output) -> Result<()> {
    let (mut params, mut tags, mut resumed, mut artifacts) =
        (BTreeMap::new(), BTreeMap::new(), Vec::new(), Vec::new());
    let mut series = BTreeMap::<Arc<str>, (Curve, u64, f64)>::new();
    let read = each_sound(run.entries()?, |entry| {
        match entry {
            Entry::Param { key, value } => drop(params.insert(key, value)),
            Entry::Tag { key, value } => drop(tags.insert(key, value)),
            Entry::Resume { step, .. } => resumed.push(step),
            Entry::Artifact { name } => artifacts.push(name),
            Entry::Points(points) => {
                points.into_iter().for_each(|Point { key, step, value, .. }| {
                    let (curve, last_step, last) = series.entry(key).or_default();
                    curve.push(value);
                    (*last_step, *last) = (step, value);
                })
            }
            _ => {}
        }
        Ok(())
    });

    let (mut json, mut head, mut facts, mut curves) =
        (run_json(run), Table::default(), Table::default(), Table::default());
    head.push(run_row(run));
    let pairs = [("param", &params), ("tag", &tags)]
        .into_iter()
        .flat_map(|(kind, map)| map.iter().map(move |(k, v)| (kind, k.clone(), v.clone())));
    let pairs = pairs.chain(
        artifacts
            .iter()
            .map(|name| ("artifact", name.clone(), run.artifact(name).display().to_string())),
    );
    for (kind, key, value) in
        pairs.chain(resumed.iter().map(|step| ("resumed", "after step".into(), step.to_string())))
    {
        facts.push([("kind", kind.into()), ("key", key), ("value", value)]);
    }
    json["metrics"] = json!({});
    for (key, (curve, step, last)) in &series {
        json["metrics"][&**key] =
            json!({"points": curve.len(), "step": step, "value": json_number(*last)});
        let [low, high] = curve.range().map(significant);
        curves.push([
            ("metric", key.to_string()),
            ("curve", curve.sparkline(40)),
            ("last", significant(*last)),
            ("at step", step.to_string()),
            ("min", low),
            ("max", high),
            ("points", curve.len().to_string()),
        ]);
    }
    (json["params"], json["tags"], json["resumed"], json["artifacts"]) =
        (json!(params), json!(tags), json!(resumed), json!(artifacts));
    if output.is_json() { output.json(&json) } else { output.tables(&[head, facts, curves]) }
        .and(read)
}

fn export(run: &RunInfo, as_json: bool, output: &mut Output) -> Result<()> {
    if !as_json {
        output.text("key,step,value,timestamp\n")?;
    }
    each_sound(run.points()?, |Point { key, step, value, timestamp_ms }| {
        if as_json {
            return output.json(&json!({"key": *key, "step": step, "value": json_number(value), "timestamp": timestamp_ms}));
        }
        // A spreadsheet takes `-inf` for a formula, but this for the number that it overflows to.
        let value = if value == f64::NEG_INFINITY { "-1e999".into() } else { format!("{value:?}") };
        output.text(&format!("{},{step},{value},{timestamp_ms}\n", csv_text(&key)))
    })
}

/// A cell that no spreadsheet takes for a formula, whichever separator it assumes.
fn csv_text(text: &str) -> String {
    let (mut safe, mut starts_cell) = (String::new(), true);
    for character in text.chars() {
        if starts_cell && "=+-@＝＋－＠".contains(character) {
            safe.push('\'');
        }
        safe.push(character);
        starts_cell = ";\t\r\n".contains(character) || (starts_cell && " \"".contains(character));
    }
    if safe.contains([',', ';', '"', '\t', '\r', '\n']) {
        format!("\"{}\"", safe.replace('"', "\"\""))
    } else {
        safe
    }
}

fn sync(
    client: &Client,
    runs: Vec<Result<RunInfo, tallow_runs::Error>>,
    output: &mut Output,
) -> Result<()> {
    let mut server_is_down = false;
    let outcomes = runs.into_iter().map_while(|run| {
        let outcome = (!server_is_down).then(|| {
            let run = run?;
            Ok((tallow_mlflow::sync(client, &run)?, run))
        });
        server_is_down = matches!(outcome, Some(Err(tallow_mlflow::Error::Unreachable { .. })));
        outcome
    });
    each_sound(outcomes, |(synced, run)| {
        let (mut json, mut row) = (run_json(&run), run_row(&run));
        (json["mlflow_run_id"], json["sent_points"], json["refused"]) =
            (json!(synced.mlflow_run_id), json!(synced.sent_points), json!(synced.refused));
        row.extend([
            ("points sent", synced.sent_points.to_string()),
            ("refused", synced.refused.to_string()),
        ]);
        output.item(&json, row)
    })
}
