//! Joins a result that is already computed to candle's graph, with any number of inputs.
//!
//! A custom operation has at most three inputs, so each input gets a link of a chain of scalars. The
//! last link is the operation's *handle*, and the result hangs on that.
//!
//! candle adds each gradient to a tensor of zeros, which would be a tenth of a step. So where an input
//! is the result of another of these operations, its link holds that one's handle, and leaves the
//! gradient in that one's inbox. A handle's own gradient counts how many were left in this pass.

mod link;
mod node;
mod output;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use candle_core::{DType, Result, Tensor, TensorId};

use self::link::{Link, Role};
use self::node::Node;
pub(crate) use self::output::Output;
use crate::operation::is_on_plain_path;

/// From the result and its gradient, the gradient of each input that [tracks](Tensor::track_op) one.
pub(crate) trait Backward:
    Fn(&Tensor, &Tensor) -> Result<Vec<Option<Tensor>>> + Send + Sync + 'static
{
}

impl<F> Backward for F where
    F: Fn(&Tensor, &Tensor) -> Result<Vec<Option<Tensor>>> + Send + Sync + 'static
{
}

#[derive(Clone)]
struct Producer {
    handle: Tensor,
    node: Arc<Node>,
}

/// Of each result on the CPU that is alive. Elsewhere, reading a count would wait for the device.
static PRODUCERS: LazyLock<Mutex<HashMap<TensorId, Producer>>> = LazyLock::new(Mutex::default);

/// As [`record`], for a result that was computed from detached tensors.
pub(crate) fn record_tensor(
    name: &'static str,
    inputs: &[&Tensor],
    output: Tensor,
    backward: impl Backward,
) -> Result<Tensor> {
    if !inputs.iter().any(|input| input.track_op()) {
        return Ok(output);
    }
    record(name, inputs, Output::copy_of(&output)?, backward)
}

pub(crate) fn record(
    name: &'static str,
    inputs: &[&Tensor],
    output: Output,
    backward: impl Backward,
) -> Result<Tensor> {
    let tracked: Vec<_> = (0..inputs.len()).filter(|&at| inputs[at].track_op()).collect();
    let Some(&last) = tracked.last() else { return Ok(output.into_constant()) };
    let node = Arc::new(Node::new(name, tracked.clone(), backward));
    let zero = Tensor::zeros((), DType::F32, inputs[last].device())?;
    let mut handle = zero.clone();
    for input in tracked {
        let producer = lock(&PRODUCERS).get(&inputs[input].id()).cloned();
        let (held, inbox) = match producer {
            Some(Producer { handle, node }) => (handle, Some(node)),
            None => (inputs[input].clone(), None),
        };
        let role = Role::Input { is_handle: input == last, producer: inbox };
        handle = handle.apply_op2(&held, Link::new(&node, role, Output::copy_of(&zero)?))?;
    }
    let result = handle.apply_op2(&zero, Link::new(&node, Role::Result, output))?;
    node.set_result(&result);
    if result.device().is_cpu() && !is_on_plain_path() {
        lock(&PRODUCERS).insert(result.id(), Producer { handle, node });
    }
    Ok(result)
}

fn forget(result: TensorId) {
    let producer = lock(&PRODUCERS).remove(&result);
    // Only now that the lock is free, since this may drop further results.
    drop(producer);
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
