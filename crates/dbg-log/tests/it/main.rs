//! The logger, against values worked out by hand.

mod allocation;
mod failures;
mod scopes;
#[cfg(feature = "candle")]
mod tensors;
mod windows;

use dbg_log::{LogConfig, Logger, MemorySink};

fn logger(change: impl FnOnce(&mut LogConfig)) -> (Logger, MemorySink) {
    let sink = MemorySink::default();
    let mut config = LogConfig::default();
    change(&mut config);
    (Logger::with_config(sink.clone(), config), sink)
}

/// Every point as `key@step=value`, sorted.
fn points(sink: &MemorySink) -> Vec<String> {
    let mut points: Vec<_> =
        sink.all_points().iter().map(|p| format!("{}@{}={}", p.key, p.step, p.value)).collect();
    points.sort();
    points
}
