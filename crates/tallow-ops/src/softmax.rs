use candle_core::{D, Result, Tensor};

use crate::graph::{Forward, Gradients, Pass};
use crate::operation::{Backend, Operation, Plain, apply};
use crate::tensors::{widen, width_of};

/// Along the last axis. A row that is −∞ throughout gives zeros, and gets no gradient.
pub fn softmax(x: &Tensor) -> Result<Tensor> {
    apply(Softmax { width: width_of("softmax", x)? }, &[x], x.shape().clone())
}

/// Every back end saves the output.
pub(crate) struct Softmax {
    pub(crate) width: usize,
}

impl Operation for Softmax {
    fn name(&self) -> &'static str {
        "softmax"
    }
}

impl Backend<Plain> for Softmax {
    fn forward(&self, _: &Plain, inputs: &[Tensor]) -> Result<Forward> {
        Ok(Forward::new(plain_weights(&inputs[0])?).saving_output(0))
    }

    fn backward(&self, _: &Plain, pass: &Pass<'_>) -> Result<Gradients> {
        Ok(vec![Some(plain_score_gradient(pass.gradient()?, &pass.saved[0])?)])
    }
}

/// In `f32` at least, since candle's kernel sums in the tensor's own type.
pub(crate) fn plain_weights(scores: &Tensor) -> Result<Tensor> {
    let scores = widen(scores)?.contiguous()?;
    let weights = candle_nn::ops::softmax_last_dim(&scores)?;
    let is_open = scores.ne(f64::NEG_INFINITY)?;
    is_open.where_cond(&weights, &weights.zeros_like()?)
}

/// In `f32` at least. `gradient` is that of the weights.
pub(crate) fn plain_score_gradient(gradient: &Tensor, weights: &Tensor) -> Result<Tensor> {
    let gradient = widen(gradient)?;
    let weights = widen(weights)?;
    let mean = (&gradient * &weights)?.sum_keepdim(D::Minus1)?;
    weights * gradient.broadcast_sub(&mean)?
}
