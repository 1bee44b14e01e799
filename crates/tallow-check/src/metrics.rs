//! The check's own run, and the suite `metrics`, which reads its points back.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use candle_core::Tensor;
use dbg_log::Point;
use tallow_mlflow::{Client, ClientConfig, Run, RunConfig};
use tallow_runs::RunInfo;

use crate::CheckConfig;
use crate::session::Session;

pub(crate) const CHECKS: &[&str] = &["journal", "mlflow"];

const EXPERIMENT: &str = "tallow-check";
const REPORT_EVERY: usize = 10;
const PROBE_STEPS: u32 = 25;
/// A dead server should fail the suite in seconds.
const PATIENCE: Duration = Duration::from_secs(10);

/// Starts the run that all suites log to. Of the environment it takes only the server, so that a
/// check inside a job never writes into the job's own run or experiment.
pub(crate) fn start_run(config: &CheckConfig) -> Result<Run> {
    let mut run = RunConfig::default();
    run.runs = config.runs.clone();
    run.client = client(config).ok().flatten();
    run.log.every = REPORT_EVERY as u64;
    run.end_timeout = PATIENCE / 3;
    Ok(Run::start(EXPERIMENT, "check", run)?)
}

fn client(config: &CheckConfig) -> Result<Option<Client>> {
    let Some(uri) = &config.tracking_uri else { return Ok(None) };
    let mut client = ClientConfig::from_env()?;
    client.timeout = client.timeout.min(PATIENCE);
    client.retries = client.retries.min(1);
    Ok(Some(Client::with_config(uri, client)?))
}

pub(crate) fn run(session: &mut Session<'_>) -> Option<()> {
    let (run, points) = session.obtain("journal", read_journal)?;
    if session.config.tracking_uri.is_none() {
        session.skip("mlflow", "MLFLOW_TRACKING_URI is not set");
        return None;
    }
    session.check("mlflow", |session| read_server(session.config, &run, &points))
}

fn read_journal(session: &mut Session<'_>) -> Result<((RunInfo, Vec<Point>), String)> {
    let id = session.log.id().ok_or_else(|| anyhow!("{}", session.log_failure))?;
    // The suite logs a series of its own, so that it has points to read even if no other suite ran.
    for step in 1..=PROBE_STEPS {
        session.log.add("metrics/probe", Tensor::new(step as f32, &session.device));
        session.log.commit(step.into())?;
    }
    session.log.flush()?;

    let run = session.config.runs.find(id)?;
    let points = run.points()?.collect::<Result<Vec<_>, _>>()?;
    verify_means(&points, "metrics/probe", &(1..=PROBE_STEPS).map(f64::from).collect::<Vec<_>>())?;
    for training in &session.report.trainings {
        verify_means(&points, &format!("{}/loss", training.suite), &training.losses)?;
    }
    let detail = format!("{} points read back from run {id}; the means are right", points.len());
    Ok(((run, points), detail))
}

/// `values` are those of steps 1, 2, and so on.
fn verify_means(points: &[Point], key: &str, values: &[f64]) -> Result<()> {
    let mut found = points.iter().filter(|point| *point.key == *key);
    let mut step = 0;
    for window in values.chunks(REPORT_EVERY) {
        step += window.len() as u64;
        let mean = window.iter().sum::<f64>() / window.len() as f64;
        let point = found
            .next()
            .filter(|point| point.step == step)
            .with_context(|| format!("{key} lacks step {step}"))?;
        ensure!(
            (point.value - mean).abs() <= 1e-5 * mean.abs(),
            "{key} is {} at step {step}, not {mean}",
            point.value
        );
    }
    ensure!(found.next().is_none(), "{key} has points after step {step}");
    Ok(())
}

fn read_server(config: &CheckConfig, run: &RunInfo, points: &[Point]) -> Result<String> {
    let client = client(config)?.context("there is no server")?;
    // Asked first: a sync would wait its turn behind a mirror that is stuck on a silent server.
    client.experiment(EXPERIMENT)?;
    let id = tallow_mlflow::sync(&client, run, |_, _| {})?.mlflow_run_id;
    let mut by_key = BTreeMap::<_, Vec<_>>::new();
    for point in points {
        by_key.entry(&*point.key).or_default().push(point.clone());
    }
    for (key, journalled) in by_key {
        verify_same(key, journalled, client.history(&id, key)?)?;
    }
    Ok(format!("all {} points are on {} once, in run {id}", points.len(), client.uri()))
}

fn verify_same(key: &str, mut journalled: Vec<Point>, mut stored: Vec<Point>) -> Result<()> {
    for points in [&mut journalled, &mut stored] {
        points.sort_by(|a, b| {
            (a.step, a.timestamp_ms)
                .cmp(&(b.step, b.timestamp_ms))
                .then(a.value.total_cmp(&b.value))
        });
    }
    let same = |(a, b): (&Point, &Point)| {
        a.step == b.step && (a.value == b.value || (a.value.is_nan() && b.value.is_nan()))
    };
    ensure!(
        stored.len() == journalled.len(),
        "the server has {} points of {key}, the journal {}",
        stored.len(),
        journalled.len()
    );
    ensure!(
        journalled.iter().zip(&stored).all(same),
        "the server's points of {key} differ from the journal's"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series(points: &[(u64, f64)]) -> Vec<Point> {
        points
            .iter()
            .map(|&(step, value)| Point { key: "x".into(), step, value, timestamp_ms: 0 })
            .collect()
    }

    #[test]
    fn a_lost_doubled_or_wrong_point_fails() {
        let values = (1..=12).map(f64::from).collect::<Vec<_>>();
        let right = [(10, 5.5), (12, 11.5)];
        verify_means(&series(&right), "x", &values).unwrap();
        verify_same("x", series(&right), series(&[right[1], right[0]])).unwrap();
        for (wrong, in_journal, on_server) in [
            (&right[..1], "lacks step 12", "the server has 1 points"),
            (
                &[right[0], right[1], right[1]],
                "has points after step 12",
                "the server has 3 points",
            ),
            (&[right[0], (12, 11.6)], "is 11.6 at step 12, not 11.5", "differ from the journal's"),
        ] {
            let error = verify_means(&series(wrong), "x", &values).unwrap_err().to_string();
            assert!(error.contains(in_journal), "{error}");
            let error = verify_same("x", series(&right), series(wrong)).unwrap_err().to_string();
            assert!(error.contains(on_server), "{error}");
        }
    }
}
