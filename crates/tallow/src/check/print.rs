//! What the check prints: a line as each check ends, and then a summary.

use std::io::Write;

use anyhow::Result;
use tallow_check::{Check, Report, Status, Training};

use crate::chart::{series_of, sparkline};
use crate::output::Output;
use crate::stderr;
use crate::table::{Table, printable, scaled};

pub(super) fn emulated(output: &mut Output) {
    at_once("This check runs on an emulator, not on a GPU. Its times mean nothing.\n", output);
}

pub(super) fn check(check: &Check, output: &mut Output) {
    let line = |status: &str, text: &str| {
        format!("{:10} {:11} {status:8} {}\n", check.suite, check.name, printable(text))
    };
    let status = if check.status == Status::Failed { "FAILED" } else { check.status.name() };
    let mut text = String::from_iter(check.detail.split('\n').map(|part| line(status, part)));
    text.extend(check.warnings.iter().map(|warning| line("warning", warning)));
    at_once(&text, output);
}

/// With `--json`, on standard error. A failure to print shows again in [`summary`].
fn at_once(text: &str, output: &mut Output) {
    stderr::without_bars(|| match output.is_json() {
        true => drop(std::io::stderr().write_all(text.as_bytes())),
        false => drop(output.text(text).and_then(|()| output.finish())),
    });
}

pub(super) fn summary(report: &Report, output: &mut Output) -> Result<()> {
    if output.is_json() {
        return output.json(report);
    }
    if !report.trainings.is_empty() {
        let mut table = Table::default();
        report.trainings.iter().for_each(|training| table.push(row(training)));
        output.text(&format!("\n{}", table.render()))?;
    }
    output.text(&format!("\ncheck: {}\n", report.tally()))
}

fn row(training: &Training) -> [(&'static str, String); 4] {
    let [first, last] =
        [training.losses.first(), training.losses.last()].map(|loss| *loss.unwrap_or(&f64::NAN));
    let curve = sparkline(&series_of(training.losses.iter().copied()), 30);
    [
        ("suite", training.suite.to_string()),
        ("loss", format!("{first:.3} {curve} {last:.3}")),
        ("speed", format!("{} {}/s", scaled(training.units_per_second), training.unit)),
        ("waiting for data", format!("{:.1}%", training.waiting_share * 100.0)),
    ]
}
