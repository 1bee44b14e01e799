//! What the check prints: a line as each check ends, and then a summary.

use std::io::Write;

use anyhow::Result;
use tallow_check::{Check, Report, Status, Training};

use crate::chart::{series_of, sparkline};
use crate::output::Output;
use crate::stderr;
use crate::table::{Table, printable, scaled};

pub(super) fn emulated(output: &mut Output) {
    print_now("This check runs on an emulator, not on a GPU. Its times mean nothing.\n", output);
}

pub(super) fn check(check: &Check, output: &mut Output) {
    let line = |status: &str, text: &str| {
        format!("{:10} {:11} {status:8} {}\n", check.suite, check.name, printable(text))
    };
    let status = if check.status == Status::Failed { "FAILED" } else { check.status.name() };
    let mut text = String::from_iter(check.detail.split('\n').map(|part| line(status, part)));
    text.extend(check.warnings.iter().map(|warning| line("warning", warning)));
    print_now(&text, output);
}

/// Prints and flushes `text`, on standard error with `--json`. A failure to print is ignored here,
/// since [`summary`] meets it again.
fn print_now(text: &str, output: &mut Output) {
    stderr::without_bars(|| {
        if output.is_json() {
            let _ = std::io::stderr().write_all(text.as_bytes());
        } else if output.text(text).is_ok() {
            let _ = output.finish();
        }
    });
}

pub(super) fn summary(report: &Report, output: &mut Output) -> Result<()> {
    if output.is_json() {
        return output.json(report);
    }
    if !report.trainings.is_empty() {
        let mut table = Table::default();
        for training in &report.trainings {
            table.push(row(training));
        }
        output.text(&format!("\n{}", table.render()))?;
    }
    output.text(&format!("\ncheck: {}\n", report.tally()))
}

fn row(training: &Training) -> [(&'static str, String); 4] {
    let first = training.losses.first().unwrap_or(&f64::NAN);
    let last = training.losses.last().unwrap_or(&f64::NAN);
    let curve = sparkline(&series_of(training.losses.iter().copied()), 30);
    [
        ("suite", training.suite.to_string()),
        ("loss", format!("{first:.3} {curve} {last:.3}")),
        ("speed", format!("{} {}/s", scaled(training.units_per_second), training.unit)),
        ("waiting for data", format!("{:.1}%", training.waiting_share * 100.0)),
    ]
}
