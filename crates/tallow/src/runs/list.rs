use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use serde_json::json;
use tallow_runs::{RunInfo, Runs, Series, Summary};

use super::describe::{extremes_of, run_json, run_row};
use super::names::as_key;
use crate::output::{Output, json_number};
use crate::stderr::{self, each_sound};
use crate::table::significant;

/// List the runs, oldest first or by a metric
#[derive(Args)]
#[command(
    after_help = "Example:\n  tallow runs list --experiment go --param epochs=3 --sort val/loss"
)]
pub struct Arguments {
    /// Only this experiment's
    #[arg(long, value_name = "NAME")]
    experiment: Option<String>,
    /// Only those with this status; may be repeated
    #[arg(long, value_delimiter = ',', value_parser = ["running", "finished", "failed", "killed"])]
    status: Vec<String>,
    /// Only those whose param has this value now; may be repeated. 1e-3 equals 0.001
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    param: Vec<(String, String)>,
    /// Sort by this metric, the least first
    #[arg(long, value_name = "METRIC")]
    sort: Option<String>,
    /// Which of the metric's values counts
    #[arg(long, requires = "sort", default_value = "last")]
    by: By,
    /// The greatest first, or the newest
    #[arg(long)]
    reverse: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum By {
    Last,
    Min,
    Max,
}

/// The table's column of params is cut here. JSON has them all.
const MOST_PARAM_CHARS: usize = 80;

struct Listed {
    run: RunInfo,
    params: BTreeMap<String, String>,
    /// The value of the metric to sort by.
    value: Option<f64>,
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("it should be KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

impl Arguments {
    pub fn run(self, folder: &Runs, output: &mut Output) -> Result<()> {
        let mut listed = Vec::new();
        let looked_at = folder.list()?.into_iter().map(|run| self.look_at(run?));
        let read = each_sound(looked_at, |run| {
            listed.extend(run);
            Ok(())
        });
        if self.reverse {
            listed.reverse();
        }
        listed.sort_by(|first, second| self.order(first.value, second.value));
        let differing = differing_params(&listed);
        for run in &listed {
            self.print(run, &differing, output)?;
        }
        if let Some(metric) = &self.sort
            && !listed.is_empty()
        {
            let is_known = listed.iter().any(|run| run.value.is_some());
            ensure!(is_known, "none of these runs has the metric {metric:?}");
        }
        read
    }

    /// `None` if the run is filtered out. The whole journal is read only to sort by a metric.
    fn look_at(&self, run: RunInfo) -> Result<Option<Listed>, tallow_runs::Error> {
        let has_experiment = self.experiment.as_ref().is_none_or(|name| *name == run.experiment);
        let has_status = self.status.is_empty() || self.status.contains(&run.status.to_string());
        if !has_experiment || !has_status {
            return Ok(None);
        }
        let params = run.params()?;
        let has = |(key, wanted): &(String, String)| {
            params.get(key).is_some_and(|value| are_equal(value, wanted))
        };
        if !self.param.iter().all(has) {
            return Ok(None);
        }
        let Some(metric) = &self.sort else { return Ok(Some(Listed { run, params, value: None })) };
        let summary = Summary::read(&run)?;
        for damage in &summary.damage {
            stderr::line("warning", damage);
        }
        let series = summary.metrics.get(&*as_key(metric));
        let value = series.and_then(|series| self.value_of(series));
        Ok(Some(Listed { run, params, value }))
    }

    fn value_of(&self, series: &Series) -> Option<f64> {
        let whole = series.whole()?;
        let [least, greatest] = extremes_of(&whole);
        Some(match self.by {
            By::Last => whole.last.value,
            By::Min => least.value,
            By::Max => greatest.value,
        })
    }

    /// In either direction, NaN and runs without the metric come last.
    fn order(&self, first: Option<f64>, second: Option<f64>) -> Ordering {
        let number = |value: Option<f64>| value.filter(|value| !value.is_nan());
        match (number(first), number(second)) {
            (Some(first), Some(second)) if self.reverse => second.total_cmp(&first),
            (Some(first), Some(second)) => first.total_cmp(&second),
            (first, second) => first.is_none().cmp(&second.is_none()),
        }
    }

    fn print(
        &self,
        listed: &Listed,
        differing: &BTreeSet<&String>,
        output: &mut Output,
    ) -> Result<()> {
        let Listed { run, params, value } = listed;
        let mut json = run_json(run);
        json["params"] = json!(params);
        let mut row = run_row(run);
        if self.sort.is_some() {
            json["value"] = json!(value.map(json_number));
            let column = match self.by {
                By::Last => "last",
                By::Min => "min",
                By::Max => "max",
            };
            row.push((column, value.map_or("-".into(), significant)));
        }
        if !differing.is_empty() {
            row.push(("params", params_cell(params, differing)));
        }
        output.item(&json, row)
    }
}

fn differing_params(listed: &[Listed]) -> BTreeSet<&String> {
    let mut keys: BTreeSet<_> = listed.iter().flat_map(|run| run.params.keys()).collect();
    keys.retain(|key| listed.iter().any(|run| run.params.get(*key) != listed[0].params.get(*key)));
    keys
}

fn params_cell(params: &BTreeMap<String, String>, differing: &BTreeSet<&String>) -> String {
    let shown = params.iter().filter(|(key, _)| differing.contains(key));
    let pairs: Vec<_> = shown.map(|(key, value)| format!("{key}={value}")).collect();
    let cell = pairs.join(" ");
    match cell.char_indices().nth(MOST_PARAM_CHARS) {
        Some((byte, _)) => format!("{}…", &cell[..byte]),
        None => cell,
    }
}

/// Whole numbers are compared as they are written, since a double would round a long seed.
fn are_equal(stored: &str, wanted: &str) -> bool {
    let are_whole = stored.parse::<i128>().is_ok() && wanted.parse::<i128>().is_ok();
    let as_numbers = stored.parse::<f64>().ok().zip(wanted.parse::<f64>().ok());
    stored == wanted || (!are_whole && as_numbers.is_some_and(|(stored, wanted)| stored == wanted))
}
