use std::io::IsTerminal;

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use tallow_runs::{LoggedImage, RunInfo, Runs, Summary};

use super::describe::{add_params, extremes_of, report_damage, run_json, run_row};
use super::follow::follow;
use crate::chart::sparkline;
use crate::output::{Output, json_number};
use crate::table::{Table, significant};

const CURVE_WIDTH: usize = 40;
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// Show a run's params, tags, curves and images
#[derive(Args)]
#[command(after_help = "Example:\n  tallow runs show baseline --follow")]
pub struct Arguments {
    /// A run's id, its name, or the start or end of its id
    run: String,
    /// Show it again as it goes on, until it ends
    #[arg(long, short)]
    follow: bool,
}

impl Arguments {
    pub fn run(self, folder: &Runs, output: &mut Output) -> Result<()> {
        let run = folder.find(&self.run)?;
        if !self.follow {
            return report_damage([&show(&run, "", output)?]);
        }
        let is_terminal = std::io::stdout().is_terminal();
        let mut last = None;
        follow(&[run], |runs| {
            let between = if last.is_some() { "\n" } else { "" };
            last = Some(show(&runs[0], if is_terminal { CLEAR_SCREEN } else { between }, output)?);
            output.finish()
        })?;
        report_damage(&last)
    }
}

fn show(run: &RunInfo, before_tables: &str, output: &mut Output) -> Result<Summary> {
    let summary = Summary::read(run)?;
    if output.is_json() {
        output.json(&as_json(run, &summary))?;
    } else {
        let mut head = Table::default();
        head.push(run_row(run));
        output.text(before_tables)?;
        output.tables(&[head, facts(run, &summary), curves(&summary)])?;
    }
    Ok(summary)
}

fn as_json(run: &RunInfo, summary: &Summary) -> Value {
    let mut json = run_json(run);
    add_params(&mut json, summary.params.iter());
    json["tags"] = json!(summary.tags);
    json["resumed"] = json!(summary.resumed);
    json["artifacts"] = json!(summary.artifacts);
    json["images"] = json!({});
    for (key, images) in &summary.images {
        let file_of = |image: &LoggedImage| json!({"step": image.step, "file": run.image_path(image).display().to_string()});
        json["images"][&**key] = images.values().map(file_of).collect();
    }
    json["metrics"] = json!({});
    for (key, series) in &summary.metrics {
        let Some(whole) = series.whole() else { continue };
        let value = json_number(whole.last.value);
        json["metrics"][&**key] =
            json!({"points": whole.points, "step": whole.last.step, "value": value});
    }
    json
}

fn facts(run: &RunInfo, summary: &Summary) -> Table {
    let mut table = Table::default();
    let mut push = |kind: &str, key: &str, value: &dyn ToString| {
        table.push([("kind", kind.into()), ("key", key.into()), ("value", value.to_string())]);
    };
    for (key, param) in &summary.params {
        push("param", key, param);
    }
    for (key, value) in &summary.tags {
        push("tag", key, value);
    }
    for name in &summary.artifacts {
        push("artifact", name, &run.artifact(name).display());
    }
    for (key, images) in &summary.images {
        if let Some(last) = images.values().next_back() {
            let file = run.image_path(last);
            push(
                "image",
                key,
                &format!("{} step(s), the last in {}", images.len(), file.display()),
            );
        }
    }
    for step in &summary.resumed {
        push("resumed", "after step", step);
    }
    table
}

fn curves(summary: &Summary) -> Table {
    let mut table = Table::default();
    for (key, series) in &summary.metrics {
        let Some(whole) = series.whole() else { continue };
        let [least, greatest] = extremes_of(&whole).map(|sample| significant(sample.value));
        table.push([
            ("metric", key.to_string()),
            ("curve", sparkline(series, CURVE_WIDTH)),
            ("last", significant(whole.last.value)),
            ("at step", whole.last.step.to_string()),
            ("min", least),
            ("max", greatest),
            ("points", whole.points.to_string()),
        ]);
    }
    table
}
