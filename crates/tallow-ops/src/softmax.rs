use candle_core::{D, Result, Tensor};

use crate::cpu::{math, threads, vectorised};
use crate::operation::{Operation, Pass, apply, widen, width_of};

/// Along the last axis. A row that is −∞ throughout gives zeros, and gets no gradient.
pub fn softmax(x: &Tensor) -> Result<Tensor> {
    apply(Softmax { width: width_of("softmax", x)? }, &[x], x.shape().clone())
}

struct Softmax {
    width: usize,
}

impl Operation for Softmax {
    fn name(&self) -> &'static str {
        "softmax"
    }

    fn fused(&self, inputs: &[&[f32]]) -> Vec<f32> {
        threads::fill(inputs[0].len(), threads::rows_task(self.width), |start, rows| {
            rows.copy_from_slice(&inputs[0][start..start + rows.len()]);
            vectorised!(for row in rows.chunks_mut(self.width) {
                math::softmax(row);
            });
        })
    }

    fn fused_backward(&self, pass: &Pass<'_, &[f32]>) -> Vec<Option<Vec<f32>>> {
        let of_x =
            threads::fill(pass.output.len(), threads::rows_task(self.width), |start, rows| {
                rows.copy_from_slice(&pass.gradient[start..start + rows.len()]);
                let weights = pass.output[start..].chunks(self.width);
                vectorised!(for (row, weights) in rows.chunks_mut(self.width).zip(weights) {
                    math::softmax_backward(row, weights);
                });
            });
        vec![Some(of_x)]
    }

    fn plain(&self, inputs: &[Tensor]) -> Result<Tensor> {
        plain(&inputs[0])
    }

    fn plain_backward(&self, pass: &Pass<'_, &Tensor>) -> Result<Vec<Option<Tensor>>> {
        Ok(vec![Some(plain_backward(pass.gradient, pass.output)?)])
    }
}

/// In `f32` at least, since candle's kernel sums in the tensor's own type.
pub(crate) fn plain(x: &Tensor) -> Result<Tensor> {
    let x = widen(x)?.contiguous()?;
    let weights = candle_nn::ops::softmax_last_dim(&x)?;
    let is_open = x.ne(f64::NEG_INFINITY)?;
    is_open.where_cond(&weights, &weights.zeros_like()?)
}

/// The gradient of the scores, in `f32` at least.
pub(crate) fn plain_backward(gradient: &Tensor, weights: &Tensor) -> Result<Tensor> {
    let gradient = widen(gradient)?;
    let weights = widen(weights)?;
    let mean = (&gradient * &weights)?.sum_keepdim(D::Minus1)?;
    weights * gradient.broadcast_sub(&mean)?
}
