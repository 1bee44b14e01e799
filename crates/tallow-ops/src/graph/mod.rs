//! Joins results that are already computed to candle's graph, with any number of inputs.
//!
//! Each recorded operation has a *handle*: an empty tensor that depends on the inputs, and on which
//! the results depend. candle's backward pass visits the handles in the right order, and does no
//! arithmetic for them.
//!
//! candle adds every gradient that it is given to a tensor of zeros, so gradients bypass candle
//! where they can. If an input is the result of another recorded operation, the handle depends on
//! that operation's handle, and the gradient goes into that operation's inbox. Under [`backward`],
//! the gradients of variables go straight to the caller.

mod inbox;
mod link;
mod lock;
mod node;
mod origins;
mod pass;
mod result;

use std::sync::Arc;

use candle_core::backprop::GradStore;
use candle_core::{DType, Result, Tensor};

use self::link::{Edge, Link};
use self::lock::lock;
use self::node::Node;
pub(crate) use self::node::{Gradients, Pass};
use self::origins::{Entry, ORIGINS, Origin};
pub use self::pass::backward;
use self::result::Handover;

/// What a forward pass gives.
pub(crate) struct Forward {
    /// Each must be alone in its storage, which the graph takes from it.
    pub(crate) outputs: Vec<Tensor>,
    /// For the backward pass. None may share storage with an output.
    pub(crate) saved: Vec<Tensor>,
    /// The number of an output that the backward pass gets too, after the other saved tensors.
    pub(crate) saved_output: Option<usize>,
}

impl Forward {
    pub(crate) fn new(output: Tensor) -> Self {
        Self { outputs: vec![output], saved: Vec::new(), saved_output: None }
    }

    pub(crate) fn saving<'a>(mut self, tensors: impl IntoIterator<Item = &'a Tensor>) -> Self {
        self.saved.extend(tensors.into_iter().cloned());
        self
    }

    pub(crate) fn saving_output(self, output: usize) -> Self {
        Self { saved_output: Some(output), ..self }
    }
}

/// Gives the outputs as tensors whose backward pass calls `backward`.
pub(crate) fn record(
    name: &'static str,
    inputs: &[&Tensor],
    forward: Forward,
    backward: impl Fn(&Pass<'_>) -> Result<Gradients> + Send + Sync + 'static,
) -> Result<Vec<Tensor>> {
    let Forward { outputs, mut saved, saved_output } = forward;
    let wanted: Vec<_> = inputs.iter().map(|input| input.track_op()).collect();
    if !wanted.contains(&true) {
        return Ok(outputs);
    }
    let is_recorded = inputs.iter().map(|input| lock(&ORIGINS).contains_key(&input.id())).collect();
    let node = Arc::new(Node::new(name, wanted, is_recorded, outputs.len(), Box::new(backward)));
    let handle = link_inputs(&node, inputs)?;
    let mut results = Vec::new();
    for (output, values) in outputs.into_iter().enumerate() {
        let entry = Arc::new(Entry::default());
        let result = handle.apply_op1(Handover::new(&node, output, values, &entry))?;
        entry.fill(&result, Origin::Result { node: node.clone(), handle: handle.clone(), output });
        results.push(result);
    }
    saved.extend(saved_output.map(|output| results[output].detach()));
    node.save(saved);
    Ok(results)
}

/// Gives the handle. A custom operation of candle's takes at most three tensors, so more inputs are
/// joined by a chain of links.
fn link_inputs(node: &Arc<Node>, inputs: &[&Tensor]) -> Result<Tensor> {
    let mut unlinked = Vec::new();
    for &input in inputs.iter().filter(|input| input.track_op()) {
        unlinked.push(match lock(&ORIGINS).get(&input.id()).cloned() {
            Some(Origin::Result { node, handle, output }) => (handle, Edge::Producer(node, output)),
            _ => (input.clone(), Edge::Input),
        });
    }
    while unlinked.len() > Link::EDGES {
        let first = unlinked.drain(..Link::EDGES).collect();
        unlinked.insert(0, (Link::join(node, first, None)?, Edge::EarlierLink));
    }
    let entry = Arc::new(Entry::default());
    let handle = Link::join(node, unlinked, Some(&entry))?;
    entry.fill(&handle, Origin::Handle(node.clone()));
    Ok(handle)
}

/// As [`backward`], from a result whose own gradient is given.
pub(crate) fn backward_from(result: &Tensor, gradient: &Tensor) -> Result<GradStore> {
    let gradient = gradient.to_dtype(result.dtype())?;
    let root = Forward::new(Tensor::zeros((), DType::F32, result.device())?).saving([&gradient]);
    let roots =
        record("a given gradient", &[result], root, |pass| Ok(vec![Some(pass.saved[0].clone())]))?;
    backward(&roots[0])
}

/// Has the operations that led to `result` keep what they saved, even under [`backward`].
pub(crate) fn keep_for_another_pass(result: &Tensor) {
    let tensors = result.sorted_nodes();
    let origins = lock(&ORIGINS);
    for tensor in tensors {
        if let Some(Origin::Handle(node)) = origins.get(&tensor.id()) {
            node.keep_saved();
        }
    }
}
