//! Standard error: warnings, errors and progress bars.

use std::fmt::Display;
use std::io::Write;
use std::sync::LazyLock;

#[cfg(feature = "data")]
use anyhow::{Result, ensure};
use indicatif::MultiProgress;
#[cfg(feature = "data")]
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::table::printable;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Prints `label: message`, above any progress bar.
pub fn line(label: &str, message: impl Display) {
    let lines: Vec<_> = message.to_string().lines().map(printable).collect();
    BARS.suspend(|| writeln!(std::io::stderr(), "{label}: {}", lines.join("\n  ")).ok());
}

/// Runs `print` with the progress bars out of its way.
#[cfg(feature = "check")]
pub fn without_bars<T>(print: impl FnOnce() -> T) -> T {
    BARS.suspend(print)
}

/// Visits everything that could be read, reports the rest, and fails at the end if there was any.
#[cfg(feature = "data")]
pub fn each_sound<T, E: Display>(
    items: impl IntoIterator<Item = Result<T, E>>,
    mut visit: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let mut failures = 0;
    let mut count = 0;
    for item in items {
        count += 1;
        match item {
            Ok(item) => visit(item)?,
            Err(error) => {
                line("error", error);
                failures += 1;
            }
        }
    }
    ensure!(failures == 0, "{failures} of {count} could not be read; see above");
    Ok(())
}

/// A bar that is drawn only on a terminal, and goes when it is dropped.
#[cfg(feature = "data")]
pub fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{msg:24} {wide_bar} {pos}/{len} {elapsed}");
    let bar =
        ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    BARS.add(bar.with_finish(ProgressFinish::AndClear))
}

/// A progress bar for a library that tells the part that is done, and the whole.
#[cfg(feature = "data")]
pub fn progress(message: &'static str) -> impl FnMut(u64, u64) + Send {
    let bar = progress_bar().with_message(message);
    move |done, total| {
        bar.set_length(total);
        bar.set_position(done);
    }
}

/// Shows what Tallow's libraries log. Other crates' logs are left out: an HTTP client's may hold
/// credentials.
pub fn show_warnings() {
    if log::set_logger(&Warnings).is_ok() {
        log::set_max_level(LevelFilter::Info);
    }
}

/// The logger of [`show_warnings`].
pub struct Warnings;

impl Log for Warnings {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        ["tallow", "dbg_log"].iter().any(|ours| metadata.target().starts_with(ours))
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            let label = match record.level() {
                Level::Error => "error",
                Level::Warn => "warning",
                _ => "note",
            };
            line(label, record.args());
        }
    }

    fn flush(&self) {}
}
