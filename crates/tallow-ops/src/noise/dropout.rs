//! The operation behind [`Noise::dropout`](crate::Noise::dropout), and its plain twin.

use candle_core::{Result, Tensor};

use super::draw::Draw;
use crate::graph::{Forward, Gradients, Pass};
use crate::operation::{Backend, Operation, Plain};
use crate::tensors::widen;

/// Multiplies its input by a mask. No back end saves anything: the backward pass draws the mask again.
pub(crate) struct Dropout {
    pub(crate) mask: Draw,
}

impl Operation for Dropout {
    fn name(&self) -> &'static str {
        "dropout"
    }
}

impl Backend<Plain> for Dropout {
    fn forward(&self, _: &Plain, inputs: &[Tensor]) -> Result<Forward> {
        Ok(Forward::new(self.masked_plainly(&inputs[0])?))
    }

    fn backward(&self, _: &Plain, pass: &Pass<'_>) -> Result<Gradients> {
        Ok(vec![Some(self.masked_plainly(pass.gradient()?)?)])
    }
}

impl Dropout {
    fn masked_plainly(&self, x: &Tensor) -> Result<Tensor> {
        let x = widen(x)?.flatten_all()?;
        &x * self.mask.plainly(x.elem_count(), x.device())?.to_dtype(x.dtype())?
    }
}
