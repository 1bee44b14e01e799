use tallow_files::Temporary;
use tallow_telemetry::Snapshot;
use tallow_train::Group;

use crate::session::Session;
use crate::{
    CheckConfig, Error, Event, Report, Suite, cells, device, go, learning, metrics, rows, scenes,
    telemetry, tokens,
};

/// Runs the suites. One that fails does not stop the others.
///
/// Under a launcher every rank calls this, once, and the ranks train together. Rank 0 alone keeps
/// the metrics, runs the suites `telemetry` and `metrics`, and gets a report; the others get `None`.
///
/// `observe` is told of each check as it begins, comes further and ends.
pub fn run(
    config: &CheckConfig,
    observe: &mut dyn FnMut(Event<'_>),
) -> Result<Option<Report>, Error> {
    let sampler = telemetry::start_sampler().inspect_err(|error| log::warn!("{error}")).ok();
    let before = sampler.as_ref().and_then(|sampler| device::first_readings(config, sampler));
    let group = Group::join()?;
    let scratch = Temporary::folder()?;
    let is_first = group.is_first();
    let mut session = Session::new(config, group, scratch.path().into(), observe);
    session.sampler = sampler;
    if is_first {
        start_log(&mut session);
    }
    run_suites(&mut session, &chosen_suites(config, is_first), before);

    let status =
        if session.report.passed { dbg_log::Status::Finished } else { dbg_log::Status::Failed };
    if let Err(error) = session.log.end_as(status) {
        log::warn!("{error}");
    }
    if !session.ranks.is_lost() {
        session.ranks.group.finish();
    } else if !is_first {
        return Err(Error::LostRanks);
    }
    Ok(is_first.then_some(session.report))
}

struct Chosen {
    suite: Suite,
    run: fn(&mut Session<'_>) -> Option<()>,
    checks: Vec<&'static str>,
}

fn chosen_suites(config: &CheckConfig, is_first: bool) -> Vec<Chosen> {
    let and_learning = |checks: &[&'static str]| [checks, &learning::checks(config)].concat();
    let mut suites = vec![
        Chosen { suite: Suite::Go, run: go::run, checks: and_learning(rows::CHECKS) },
        Chosen { suite: Suite::Tokens, run: tokens::run, checks: and_learning(rows::CHECKS) },
        Chosen { suite: Suite::Scenes, run: scenes::run, checks: and_learning(scenes::CHECKS) },
        Chosen { suite: Suite::Cells, run: cells::run, checks: and_learning(cells::CHECKS) },
        Chosen { suite: Suite::Telemetry, run: telemetry::run, checks: telemetry::CHECKS.into() },
        Chosen { suite: Suite::Metrics, run: metrics::run, checks: metrics::CHECKS.into() },
    ];
    suites.retain(|chosen| config.includes(chosen.suite));
    suites.retain(|chosen| is_first || chosen.suite.is_on_every_rank());
    suites
}

fn run_suites(session: &mut Session<'_>, suites: &[Chosen], before: Option<Snapshot>) {
    session.to_come.extend(device::CHECKS.iter().map(|&name| (Suite::Device, name)));
    for Chosen { suite, checks, .. } in suites {
        session.to_come.extend(checks.iter().map(|&name| (*suite, name)));
    }
    let opened = device::run(session, before);
    session.skip_unreached();
    for chosen in suites {
        session.suite = chosen.suite;
        if opened.is_some() && !session.ranks.is_lost() {
            (chosen.run)(session);
        }
        session.skip_unreached();
    }
}

fn start_log(session: &mut Session<'_>) {
    match metrics::start_run(session.config) {
        Ok(log) => session.log = log,
        Err(error) => {
            log::warn!("{error:#}; the check's metrics are not kept");
            session.log_failure = format!("{error:#}");
        }
    }
}
