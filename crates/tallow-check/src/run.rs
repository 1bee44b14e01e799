use std::time::{Instant, SystemTime};

use tallow_files::PathContext;
use tallow_train::Group;

use crate::session::Session;
use crate::{
    CheckConfig, Error, Progress, Report, Status, Suite, cells, device, go, learning, metrics,
    report, scenes, telemetry,
};

/// Runs the suites. One that fails does not stop the others.
///
/// Under `mpirun` every rank calls this, once, and the ranks train together. Rank 0 alone keeps
/// the metrics, runs the suites `telemetry` and `metrics`, and gets a report; the others get `None`.
pub fn run(
    config: &CheckConfig,
    observe: &mut dyn FnMut(Progress),
) -> Result<Option<Report>, Error> {
    let (group, started, start) = (Group::join()?, SystemTime::now(), Instant::now());
    let scratch = tempfile::Builder::new().prefix("tallow-check-").tempdir();
    let scratch = scratch.at(&std::env::temp_dir(), "make a folder in")?;
    let is_first = group.is_first();
    let mut session = Session::new(config, group, scratch.path().into(), observe);
    if is_first {
        start_observing(&mut session);
    }

    let device = session.obtain("open", |session| config.device.open(&session.ranks.group));
    session.device = device.clone().unwrap_or(candle_core::Device::Cpu);
    for &(suite, _) in Suite::NAMES {
        let is_chosen = config.suites.is_empty() || config.suites.contains(&suite);
        let learning = &learning::checks(config);
        let (run, names): (fn(&mut Session<'_>) -> Option<()>, _) = match suite {
            _ if !is_chosen || !(is_first || suite.is_on_every_rank()) => continue,
            Suite::Device => continue,
            Suite::Go => (go::run, [go::CHECKS, learning].concat()),
            Suite::Scenes => (scenes::run, [scenes::CHECKS, learning].concat()),
            Suite::Cells => (cells::run, [cells::CHECKS, learning].concat()),
            Suite::Telemetry => (telemetry::run, telemetry::CHECKS.into()),
            Suite::Metrics => (metrics::run, metrics::CHECKS.into()),
        };
        session.suite = suite;
        if device.is_some() && !session.ranks.is_lost() {
            run(&mut session);
        }
        session.skip_unreached(&names);
    }

    let passed = session.checks.iter().all(|check| check.status != Status::Failed);
    let status = if passed { dbg_log::Status::Finished } else { dbg_log::Status::Failed };
    if let Err(error) = session.log.end_as(status) {
        log::warn!("{error}");
    }
    let ranks = session.ranks.count();
    match (session.ranks.is_lost(), is_first) {
        (false, _) => session.ranks.group.finish(),
        (true, false) => return Err(Error::LostRanks),
        (true, true) => {}
    }
    Ok(is_first.then(|| Report {
        version: report::VERSION,
        passed,
        device: device.as_ref().map_or("none".into(), device::name),
        ranks,
        tallow: env!("CARGO_PKG_VERSION").into(),
        started: humantime::format_rfc3339_seconds(started).to_string(),
        seconds: start.elapsed().as_secs_f64(),
        checks: session.checks,
        trainings: session.trainings,
        contact_sheet: session.contact_sheet,
    }))
}

fn start_observing(session: &mut Session<'_>) {
    match metrics::start_run(session.config) {
        Ok(log) => session.log = log,
        Err(error) => {
            log::warn!("{error:#}; the check's metrics are not kept");
            session.log_failure = format!("{error:#}");
        }
    }
    session.sampler = telemetry::start_sampler().inspect_err(|error| log::warn!("{error}")).ok();
}
