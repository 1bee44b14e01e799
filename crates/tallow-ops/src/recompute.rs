use candle_core::{Result, Tensor, Var, bail};

use crate::graph::{self, Forward, Gradients};
use crate::plain_path::{is_on_plain_path, on_path};

/// Gives `block(x)`, but keeps none of its activations: the backward pass runs the block again.
///
/// The variables that the block uses get their gradients as always. It must give the same result
/// both times, so take its dropout from [`Noise`](crate::Noise); on the CPU a difference is an error.
/// It should capture only weights and constants: all that led to a captured activation goes backward
/// again.
///
/// ```
/// # use candle_core::{DType, Device, Tensor, Var};
/// # use tallow_ops::{Linear, gelu, recompute};
/// # let weight = Var::ones((4, 4), DType::F32, &Device::Cpu)?;
/// # let layer = Linear::from_weights(weight.as_tensor().clone(), None);
/// # let x = Tensor::ones((2, 4), DType::F32, &Device::Cpu)?;
/// let y = recompute(&x, move |x| gelu(&x.apply(&layer)?))?;
/// assert!(y.sum_all()?.backward()?.get(&weight).is_some());
/// # Ok::<(), candle_core::Error>(())
/// ```
pub fn recompute(
    x: &Tensor,
    block: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static,
) -> Result<Tensor> {
    // The second run gets a contiguous copy, and candle sums a strided tensor in another order.
    let input = x.detach().contiguous()?;
    let with_graph = block(&input)?;
    let variables = with_graph.sorted_nodes().into_iter().filter(|node| node.is_variable());
    let variables: Vec<_> = variables.cloned().collect();
    // The second run goes back through any activation that the block has captured.
    graph::keep_for_another_pass(&with_graph);
    let output = with_graph.detach();
    drop(with_graph);

    let rerun = Rerun {
        block,
        x: input,
        wants_x: x.track_op() && x.dtype().is_float(),
        variables: variables.clone(),
        is_plain: is_on_plain_path(),
    };
    let inputs: Vec<_> = rerun.wants_x.then_some(x).into_iter().chain(&variables).collect();
    if inputs.is_empty() {
        return Ok(output);
    }
    // The graph takes its result's storage, and the block may have kept its own result.
    let forward = Forward::new(output.force_contiguous()?).saving_output(0);
    let mut results = graph::record("recompute", &inputs, forward, move |pass| {
        rerun.gradients(&pass.saved[0], pass.gradient()?)
    })?;
    Ok(results.remove(0))
}

struct Rerun<F> {
    block: F,
    x: Tensor,
    wants_x: bool,
    variables: Vec<Tensor>,
    is_plain: bool,
}

impl<F: Fn(&Tensor) -> Result<Tensor>> Rerun<F> {
    fn gradients(&self, output: &Tensor, gradient: &Tensor) -> Result<Gradients> {
        let x = if self.wants_x { Var::from_tensor(&self.x)?.into_inner() } else { self.x.clone() };
        let again = on_path(self.is_plain, || (self.block)(&x))?;
        if output.device().is_cpu() && differ(output, &again.detach())? {
            bail!(
                "recompute: the block gave another result when it ran again; draw its random \
                 numbers from `Noise` or outside it, and change no weight before the backward pass"
            );
        }
        let mut gradients = graph::backward_from(&again, gradient)?;
        let inputs = self.wants_x.then_some(&x).into_iter().chain(&self.variables);
        let gradient_of = |input: &Tensor| match gradients.remove(input) {
            Some(gradient) => Ok(Some(gradient.detach())),
            None => bail!(
                "recompute: no gradient reaches the block's input; candle's fused operations, such \
                 as `softmax_last_dim`, `LayerNorm` and `RmsNorm`, cut it"
            ),
        };
        inputs.map(gradient_of).collect()
    }
}

/// A NaN is neither less nor greater, so it is left for the loss to show.
fn differ(one: &Tensor, other: &Tensor) -> Result<bool> {
    let flags = (one.lt(other)? + one.gt(other)?)?;
    Ok(flags.flatten_all()?.to_vec1::<u8>()?.contains(&1))
}
