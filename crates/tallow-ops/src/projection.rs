//! The operation behind [`Linear`](crate::Linear), and its plain twin.

use candle_core::{Result, Tensor};

use crate::graph::{Forward, Gradients, Pass};
use crate::operation::{Backend, Operation, Plain};
use crate::tensors::{as_rows, widen};

/// Its inputs are `x`, the weight, and perhaps a bias. Every back end saves the first two.
pub(crate) struct Projection {
    pub(crate) inputs: usize,
    pub(crate) outputs: usize,
}

impl Operation for Projection {
    fn name(&self) -> &'static str {
        "linear"
    }
}

impl Backend<Plain> for Projection {
    fn forward(&self, _: &Plain, inputs: &[Tensor]) -> Result<Forward> {
        let mut output = as_rows(&inputs[0])?.matmul(&inputs[1].contiguous()?.t()?)?;
        if let Some(bias) = inputs.get(2) {
            output = output.broadcast_add(bias)?;
        }
        Ok(Forward::new(output).saving(&inputs[..2]))
    }

    fn backward(&self, _: &Plain, pass: &Pass<'_>) -> Result<Gradients> {
        let gradient = as_rows(pass.gradient()?)?;
        Ok(vec![
            pass.if_wanted(0, || gradient.matmul(&pass.saved[1].contiguous()?))?,
            pass.if_wanted(1, || gradient.t()?.matmul(&as_rows(&pass.saved[0])?))?,
            pass.if_wanted(2, || widen(&gradient)?.sum(0))?,
        ])
    }
}
