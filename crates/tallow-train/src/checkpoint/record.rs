use serde::{Deserialize, Serialize};
use tallow_loader::Cursor;

/// Where a run stands, beside its weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Checkpoint<S = ()> {
    /// The last step that is done.
    pub step: u64,
    /// Where the next batch begins.
    pub cursor: Cursor,
    /// The logger's run, to go on in.
    pub run_id: Option<String>,
    /// Anything of your own that JSON can hold.
    pub state: S,
    /// See [`with_loss`](Self::with_loss). The manifest stores it apart from the other fields.
    #[serde(skip)]
    pub loss: Option<f64>,
}

impl<S> Checkpoint<S> {
    /// Its first four fields, in order.
    pub fn new(step: u64, cursor: Cursor, run_id: Option<&str>, state: S) -> Self {
        Self { step, cursor, run_id: run_id.map(Into::into), state, loss: None }
    }

    /// The logger's run and the step to go on after, as `Run::open` takes them.
    pub fn run(&self) -> Option<(&str, u64)> {
        Some((self.run_id.as_deref()?, self.step))
    }

    /// The checkpoint with the lowest loss is kept, beside the newest. For a score that should
    /// rise, give its negative. One that is not finite counts as none.
    pub fn with_loss(self, loss: impl Into<Option<f64>>) -> Self {
        Self { loss: loss.into(), ..self }
    }
}
