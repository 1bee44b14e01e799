//! One recorded operation.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, ThreadId};

use candle_core::{Context, DType, Result, Tensor, bail};

use super::inbox::Inbox;
use super::lock::lock;
use super::pass;

/// For each input, its gradient if that is wanted.
pub(crate) type Gradients = Vec<Option<Tensor>>;

/// What an operation's backward pass starts from.
pub(crate) struct Pass<'a> {
    /// What the forward pass saved.
    pub(crate) saved: &'a [Tensor],
    /// For each output, its gradient if it was used. At least one was.
    pub(crate) gradients: &'a [Option<Tensor>],
    /// For each input, whether it needs a gradient.
    pub(crate) wanted: &'a [bool],
    /// For each input, whether another recorded operation made it. Only such an input may get a
    /// gradient in `f32` while it is itself in half precision. Any of `gradients` may likewise be
    /// in `f32`.
    pub(crate) is_recorded: &'a [bool],
}

impl Pass<'_> {
    /// The gradient of the first output.
    pub(crate) fn gradient(&self) -> Result<&Tensor> {
        self.gradients[0].as_ref().context("an operation's result has no gradient")
    }

    /// False for an input that the operation was not given.
    pub(crate) fn wants(&self, input: usize) -> bool {
        self.wanted.get(input) == Some(&true)
    }

    /// Calls `compute` only if this input needs its gradient.
    pub(crate) fn if_wanted(
        &self,
        input: usize,
        compute: impl FnOnce() -> Result<Tensor>,
    ) -> Result<Option<Tensor>> {
        self.wants(input).then(compute).transpose()
    }
}

type Backward = Box<dyn Fn(&Pass<'_>) -> Result<Gradients> + Send + Sync>;

pub(super) struct Node {
    pub(super) name: &'static str,
    pub(super) inbox: Inbox,
    wanted: Vec<bool>,
    is_recorded: Vec<bool>,
    outputs: usize,
    backward: Backward,
    /// `None` once a pass has freed them.
    saved: Mutex<Option<Vec<Tensor>>>,
    keeps_saved: AtomicBool,
    /// For each thread, a stack of the gradients of the inputs whose links candle has yet to visit.
    /// The running pass's gradients lie on top of any that another pass has left.
    outbox: Mutex<HashMap<ThreadId, Vec<Tensor>>>,
}

impl Node {
    pub(super) fn new(
        name: &'static str,
        wanted: Vec<bool>,
        is_recorded: Vec<bool>,
        outputs: usize,
        backward: Backward,
    ) -> Self {
        Self {
            name,
            inbox: Inbox::default(),
            wanted,
            is_recorded,
            outputs,
            backward,
            saved: Mutex::default(),
            keeps_saved: AtomicBool::new(false),
            outbox: Mutex::default(),
        }
    }

    pub(super) fn save(&self, tensors: Vec<Tensor>) {
        *lock(&self.saved) = Some(tensors);
    }

    pub(super) fn keep_saved(&self) {
        self.keeps_saved.store(true, Ordering::Relaxed);
    }

    /// Takes the outputs' gradients from the inbox, and puts the inputs' into the outbox.
    pub(super) fn run_backward(&self, handle_gradient: &Tensor) -> Result<()> {
        let mut gradients: Gradients = vec![None; self.outputs];
        for delivery in self.inbox.take(handle_gradient)? {
            let sum = &mut gradients[delivery.output];
            *sum = Some(match sum.take() {
                Some(earlier) => add(&earlier, &delivery.gradient)?,
                None => delivery.gradient,
            });
        }
        let saved = self.saved_for_this_pass()?;
        let pass = Pass {
            saved: &saved,
            gradients: &gradients,
            wanted: &self.wanted,
            is_recorded: &self.is_recorded,
        };
        let mut input_gradients = (self.backward)(&pass)?;

        let mut by_thread = lock(&self.outbox);
        let outbox = by_thread.entry(thread::current().id()).or_default();
        for input in (0..self.wanted.len()).filter(|&input| self.wanted[input]) {
            let gradient = input_gradients.get_mut(input).and_then(Option::take);
            outbox.push(gradient.context("an input got no gradient")?.detach());
        }
        Ok(())
    }

    /// The gradients come in reverse order: the last input's is first.
    pub(super) fn next_input_gradient(&self) -> Result<Tensor> {
        let gradient = lock(&self.outbox).get_mut(&thread::current().id()).and_then(Vec::pop);
        gradient.context("a gradient is missing")
    }

    fn saved_for_this_pass(&self) -> Result<Vec<Tensor>> {
        let mut saved = lock(&self.saved);
        let is_last_pass = pass::is_running() && !self.keeps_saved.load(Ordering::Relaxed);
        let tensors = if is_last_pass { saved.take() } else { saved.clone() };
        match tensors {
            Some(tensors) => Ok(tensors),
            None => bail!(
                "{}: `tallow_ops::backward` has freed what this pass needs; to go through one \
                 forward pass twice, call `loss.backward()` the first time",
                self.name
            ),
        }
    }
}

/// One part of a gradient may be in `f32` while another is in half precision.
fn add(one: &Tensor, other: &Tensor) -> Result<Tensor> {
    if one.dtype() == other.dtype() {
        return one + other;
    }
    one.to_dtype(DType::F32)? + other.to_dtype(DType::F32)?
}
