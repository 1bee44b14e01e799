//! How every subcommand prints a run.

use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use serde_json::{Value, json};
use tallow_runs::{Param, RunInfo, Sample, Stretch, Summary};

use crate::stderr::each_sound;

pub(super) fn run_json(run: &RunInfo) -> Value {
    let RunInfo { id, experiment, name, status, started_ms, .. } = run;
    json!({"id": id, "experiment": experiment, "name": name, "status": status.to_string(), "started": started_ms})
}

pub(super) fn run_row(run: &RunInfo) -> Vec<(&'static str, String)> {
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

/// Adds `params`, with each one's current value, and `param_changes` for those that have had other
/// values.
pub(super) fn add_params<'a>(
    json: &mut Value,
    params: impl Iterator<Item = (&'a String, &'a Param)>,
) {
    json["params"] = json!({});
    json["param_changes"] = json!({});
    for (key, param) in params {
        json["params"][key] = param.last().into();
        if !param.changes.is_empty() {
            let mut values = vec![json!({"value": param.first})];
            for (step, value) in &param.changes {
                values.push(json!({"after_step": step, "value": value}));
            }
            json["param_changes"][key] = values.into();
        }
    }
}

/// The least and the greatest point. Where none is finite, the last stands for both.
pub(super) fn extremes_of(whole: &Stretch) -> [Sample; 2] {
    whole.extremes.unwrap_or([whole.last; 2])
}

/// Call this after the output, so that all that could be read is printed first.
pub(super) fn report_damage<'a>(summaries: impl IntoIterator<Item = &'a Summary>) -> Result<()> {
    let damage = summaries.into_iter().flat_map(|summary| &summary.damage);
    each_sound(damage.map(Err::<(), _>), Ok)
}
