use tallow_files::PathContext;

use crate::session::Session;
use crate::{
    CheckConfig, Error, Progress, Report, Status, Suite, cells, device, go, learning, metrics,
    report, scenes, telemetry,
};

/// Runs the suites. One that fails does not stop the others.
pub fn run(config: &CheckConfig, observe: &mut dyn FnMut(Progress)) -> Result<Report, Error> {
    let scratch = tempfile::Builder::new().prefix("tallow-check-").tempdir();
    let scratch = scratch.at(&std::env::temp_dir(), "make a folder in")?;
    let mut session = Session::new(config, scratch.path().into(), observe);

    match metrics::start_run(config) {
        Ok(log) => session.log = log,
        Err(error) => {
            log::warn!("{error:#}; the check's metrics are not kept");
            session.log_failure = format!("{error:#}");
        }
    }

    session.sampler = telemetry::start_sampler().inspect_err(|error| log::warn!("{error}")).ok();

    let device = session.obtain("open", |_| config.device.open());
    session.device = device.clone().unwrap_or(candle_core::Device::Cpu);
    for &(suite, _) in Suite::NAMES {
        if !config.suites.is_empty() && !config.suites.contains(&suite) {
            continue;
        }
        let (run, names): (fn(&mut Session<'_>) -> Option<()>, _) = match suite {
            Suite::Device => continue,
            Suite::Go => (go::run, [go::CHECKS, learning::CHECKS].concat()),
            Suite::Scenes => (scenes::run, [scenes::CHECKS, learning::CHECKS].concat()),
            Suite::Cells => (cells::run, [cells::CHECKS, learning::CHECKS].concat()),
            Suite::Telemetry => (telemetry::run, telemetry::CHECKS.into()),
            Suite::Metrics => (metrics::run, metrics::CHECKS.into()),
        };
        session.suite = suite;
        if device.is_some() {
            run(&mut session);
        }
        session.skip_unreached(&names);
    }

    let passed = session.checks.iter().all(|check| check.status != Status::Failed);
    if let Err(error) =
        session.log.end_as(if passed { dbg_log::Status::Finished } else { dbg_log::Status::Failed })
    {
        log::warn!("{error}");
    }
    Ok(Report {
        version: report::VERSION,
        passed,
        device: device.as_ref().map_or("none".into(), device::name),
        checks: session.checks,
        trainings: session.trainings,
    })
}
