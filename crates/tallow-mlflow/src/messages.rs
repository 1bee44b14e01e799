//! MLflow's JSON. It is protobuf's: an empty list is left out, and a number may come as a string.

use std::collections::BTreeMap;

use dbg_log::Point;
use serde::Deserialize;
use serde_json::{Value, json};
use tallow_runs::RunStatus;

/// An experiment on the server.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "WireExperiment")]
#[non_exhaustive]
pub struct Experiment {
    /// The server's id for it.
    pub id: String,
    /// Its name.
    pub name: String,
    /// A deleted experiment is still found, but takes no runs.
    pub is_deleted: bool,
}

/// A run on the server.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "WireRun")]
#[non_exhaustive]
pub struct RemoteRun {
    /// The server's id for it.
    pub id: String,
    /// Its experiment's id.
    pub experiment_id: String,
    /// Its name.
    pub name: String,
    /// Its status. MLflow's `SCHEDULED` counts as running.
    pub status: RunStatus,
    /// A deleted run is still found by id, but takes no data.
    pub is_deleted: bool,
    /// Where its artifacts are.
    pub artifact_uri: String,
    /// Its params.
    pub params: BTreeMap<String, String>,
    /// Its tags.
    pub tags: BTreeMap<String, String>,
    /// Each metric's latest value.
    pub metrics: BTreeMap<String, f64>,
    /// The step and the time of each of those.
    pub(crate) latest: BTreeMap<String, (u64, u64)>,
}

#[derive(Deserialize)]
struct WireExperiment {
    experiment_id: String,
    name: String,
    #[serde(default)]
    lifecycle_stage: String,
}

impl From<WireExperiment> for Experiment {
    fn from(WireExperiment { experiment_id, name, lifecycle_stage }: WireExperiment) -> Self {
        Self { id: experiment_id, name, is_deleted: lifecycle_stage == "deleted" }
    }
}

#[derive(Deserialize)]
struct WireRun {
    info: WireInfo,
    #[serde(default)]
    data: WireData,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireInfo {
    run_id: String,
    experiment_id: String,
    run_name: String,
    status: String,
    lifecycle_stage: String,
    artifact_uri: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireData {
    metrics: Vec<WireMetric>,
    params: Vec<WirePair>,
    tags: Vec<WirePair>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WirePair {
    key: String,
    value: String,
}

impl From<WireRun> for RemoteRun {
    fn from(WireRun { info, data }: WireRun) -> Self {
        let map =
            |pairs: Vec<WirePair>| pairs.into_iter().map(|pair| (pair.key, pair.value)).collect();
        let ended = [RunStatus::Finished, RunStatus::Failed, RunStatus::Killed];
        let points: Vec<_> = data.metrics.into_iter().map(Point::from).collect();
        let step_and_time =
            |point: &Point| (point.key.to_string(), (point.step, point.timestamp_ms));
        Self {
            id: info.run_id,
            experiment_id: info.experiment_id,
            name: info.run_name,
            status: ended
                .into_iter()
                .find(|&status| status_name(status) == info.status)
                .unwrap_or(RunStatus::Running),
            is_deleted: info.lifecycle_stage == "deleted",
            artifact_uri: info.artifact_uri,
            params: map(data.params),
            tags: map(data.tags),
            metrics: points.iter().map(|point| (point.key.to_string(), point.value)).collect(),
            latest: points.iter().map(step_and_time).collect(),
        }
    }
}

pub(crate) fn status_name(status: RunStatus) -> String {
    status.to_string().to_uppercase()
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct WireMetric {
    key: String,
    value: Value,
    step: Value,
    timestamp: Value,
}

impl From<WireMetric> for Point {
    fn from(WireMetric { key, value, step, timestamp }: WireMetric) -> Self {
        let integer =
            |number: Value| number.as_u64().or_else(|| number.as_str()?.parse().ok()).unwrap_or(0);
        let value = match value.as_f64().or_else(|| value.as_str()?.parse().ok()).unwrap_or(0.0) {
            // MLflow's SQL stores keep infinity as the largest finite number.
            stored if stored.abs() == f64::MAX => f64::INFINITY.copysign(stored),
            value => value,
        };
        Self { key: key.into(), step: integer(step), value, timestamp_ms: integer(timestamp) }
    }
}

pub(crate) fn metric_json(Point { key, step, value, timestamp_ms }: &Point) -> Value {
    let value = match *value {
        finite if finite.is_finite() => json!(finite),
        other => json!(other.to_string().replace("inf", "Infinity")),
    };
    json!({"key": **key, "value": value, "step": step.min(&(i64::MAX as u64)), "timestamp": timestamp_ms})
}

pub(crate) fn pair_json(key: &str, value: &str) -> Value {
    json!({"key": key, "value": value})
}

#[derive(Deserialize)]
pub(crate) struct RunReply {
    pub(crate) run: RemoteRun,
}

#[derive(Deserialize)]
pub(crate) struct ExperimentReply {
    pub(crate) experiment: Experiment,
}

#[derive(Deserialize)]
pub(crate) struct CreatedExperiment {
    pub(crate) experiment_id: String,
}

#[derive(Deserialize)]
pub(crate) struct Page<T> {
    #[serde(default = "Vec::new", alias = "runs", alias = "metrics")]
    pub(crate) items: Vec<T>,
    #[serde(default)]
    pub(crate) next_page_token: String,
}

/// Any JSON object. A login page with status 200 must not pass for "stored".
#[derive(Deserialize)]
pub(crate) struct Done {}
