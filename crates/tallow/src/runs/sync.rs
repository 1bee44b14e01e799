use anyhow::Result;
use clap::Args;
use tallow_mlflow::{Client, ClientConfig, Error, Synced};
use tallow_runs::{RunInfo, Runs};

use super::describe::{run_json, run_row};
use crate::Usage;
use crate::output::Output;
use crate::stderr::{each_sound, progress_bar};
use crate::table::printable;

/// Send an MLflow server what it lacks of these runs, or of all
#[derive(Args)]
#[command(after_help = "Example:\n  tallow runs sync --uri http://127.0.0.1:5000")]
pub struct Arguments {
    /// Ids, names, or the starts or ends of ids
    #[arg(value_name = "RUN")]
    runs: Vec<String>,
    /// The tracking server
    #[arg(long, env = "MLFLOW_TRACKING_URI", hide_env_values = true)]
    uri: String,
}

impl Arguments {
    pub fn run(self, folder: &Runs, output: &mut Output) -> Result<()> {
        let client = Client::with_config(&self.uri, ClientConfig::from_env()?)
            .map_err(|error| Usage(error.to_string()))?;
        let runs = if self.runs.is_empty() { folder.list()? } else { folder.find_each(&self.runs) };
        let count = runs.len();
        let mut server_is_down = false;
        let outcomes = (1..).zip(runs).map_while(|(number, run)| {
            if server_is_down {
                return None;
            }
            let outcome =
                run.map_err(Error::from).and_then(|run| send(&client, run, number, count));
            server_is_down = matches!(outcome, Err(Error::Unreachable { .. }));
            Some(outcome)
        });
        each_sound(outcomes, |(synced, run)| print(&synced, &run, output))
    }
}

fn send(
    client: &Client,
    run: RunInfo,
    number: usize,
    count: usize,
) -> Result<(Synced, RunInfo), Error> {
    let bar = progress_bar().with_message(format!("{number}/{count} {}", printable(&run.name)));
    bar.set_length(100);
    let show = |sent: u64, all: u64| bar.set_position(100 * sent / all.max(1));
    Ok((tallow_mlflow::sync(client, &run, show)?, run))
}

fn print(synced: &Synced, run: &RunInfo, output: &mut Output) -> Result<()> {
    let mut json = run_json(run);
    json["mlflow_run_id"] = synced.mlflow_run_id.as_str().into();
    json["sent_points"] = synced.sent_points.into();
    json["refused"] = synced.refused.into();
    let counts = [("points sent", synced.sent_points), ("refused", synced.refused)];
    let counts = counts.map(|(name, count)| (name, count.to_string()));
    output.item(&json, run_row(run).into_iter().chain(counts))
}
