//! What the links of one recorded operation share.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};
use std::thread::{self, ThreadId};

use candle_core::{Context, Result, Tensor, TensorId};

use super::{Backward, lock};

pub(super) struct Node {
    pub(super) name: &'static str,
    /// The inputs that have a link.
    tracked: Vec<usize>,
    backward: Box<dyn Backward>,
    /// The result's id, and its values without a graph.
    result: OnceLock<(TensorId, Tensor)>,
    /// The result's gradient, a part from each use.
    pub(super) inbox: Stack,
    /// The gradients of the inputs whose links are still to come.
    pub(super) outbox: Stack,
}

impl Node {
    pub(super) fn new(name: &'static str, tracked: Vec<usize>, backward: impl Backward) -> Self {
        Self {
            name,
            tracked,
            backward: Box::new(backward),
            result: OnceLock::new(),
            inbox: Stack::default(),
            outbox: Stack::default(),
        }
    }

    pub(super) fn set_result(&self, result: &Tensor) {
        self.result.get_or_init(|| (result.id(), result.detach()));
    }

    pub(super) fn result_id(&self) -> Option<TensorId> {
        self.result.get().map(|&(id, _)| id)
    }

    /// From the inbox's last `parts` to the outbox.
    pub(super) fn run_backward(&self, parts: usize) -> Result<()> {
        let mut gradient = self.inbox.pop()?;
        for _ in 1..parts {
            gradient = (gradient + self.inbox.pop()?)?;
        }
        let (_, result) = self.result.get().context("an operation has no result")?;
        let mut gradients = (self.backward)(result, &gradient)?;
        for &input in &self.tracked {
            self.outbox.push(&gradients[input].take().context("an input got no gradient")?);
        }
        Ok(())
    }
}

/// One for each thread. A recomputation runs one backward pass within another, and a pass that failed
/// leaves its gradients behind: either way, those of the running pass are on top.
#[derive(Default)]
pub(super) struct Stack(Mutex<HashMap<ThreadId, Vec<Tensor>>>);

impl Stack {
    pub(super) fn push(&self, gradient: &Tensor) {
        lock(&self.0).entry(thread::current().id()).or_default().push(gradient.detach());
    }

    pub(super) fn pop(&self) -> Result<Tensor> {
        let gradient = lock(&self.0).get_mut(&thread::current().id()).and_then(Vec::pop);
        gradient.context("a gradient is missing")
    }
}
