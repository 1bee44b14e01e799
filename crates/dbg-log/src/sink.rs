use std::sync::Arc;

/// Why a sink could not store everything.
pub type SinkError = Box<dyn std::error::Error + Send + Sync>;

/// Where a logger's reports go.
///
/// The first three methods run on the training thread. They should not wait, and they cannot
/// fail: a sink keeps its trouble for [`flush`](Self::flush) or [`end`](Self::end).
pub trait Sink: Send + 'static {
    /// One report.
    fn points(&mut self, points: &[Point]);

    /// One of the run's settings.
    fn param(&mut self, key: &str, value: &str);

    /// A label on the run. A later value replaces an earlier one.
    fn tag(&mut self, key: &str, value: &str);

    /// Returns once everything so far is stored.
    fn flush(&mut self) -> Result<(), SinkError>;

    /// The last call.
    fn end(&mut self, status: Status) -> Result<(), SinkError>;

    /// For a run that was resumed, the step that it goes on after. A logger starts from there.
    fn resumed_after(&self) -> Option<u64> {
        None
    }
}

/// One key's value in one report.
#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    /// Scopes and name, joined by `/`.
    pub key: Arc<str>,
    /// The last step that fed it.
    pub step: u64,
    /// The reduced value, which may be NaN or infinite.
    pub value: f64,
    /// When it was reported, in milliseconds since 1970.
    pub timestamp_ms: u64,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It ran to its end.
    Finished,
    /// It was dropped without an end, or its owner says that it failed.
    Failed,
    /// It was stopped from outside.
    Killed,
}
