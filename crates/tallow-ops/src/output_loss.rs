//! A model's output layer and its cross-entropy as one operation, which never holds all the logits.
//!
//! The kernels take a chunk of rows at a time. While they have a chunk's logits they also compute
//! its part of every wanted gradient, so the backward pass has only to scale those.

use candle_core::{DType, Result, Tensor};

use crate::cross_entropy::CrossEntropy;
use crate::graph::{Forward, Gradients, Pass};
use crate::operation::{Backend, Operation, Plain, check_fits_candle};
use crate::projection::Projection;
use crate::tensors::wide_type;

/// Its inputs are those of the [`Projection`].
pub(crate) struct OutputLoss {
    pub(crate) projection: Projection,
    pub(crate) loss: CrossEntropy,
    /// The type of the inputs.
    pub(crate) dtype: DType,
    /// Whether the input, the weight and the bias need their gradients.
    pub(crate) wanted: [bool; 3],
}

impl OutputLoss {
    /// The rows of a chunk: as even as can be, with about `most_logits` at most, and a multiple of
    /// `tile_rows`.
    pub(crate) fn chunk_rows(&self, most_logits: usize, tile_rows: usize) -> usize {
        let rows = self.loss.labels.len();
        let chunks = (rows * self.loss.classes).div_ceil(most_logits);
        rows.div_ceil(chunks).next_multiple_of(tile_rows).min(rows)
    }

    /// Puts what the kernels saved, a tensor for each wanted gradient, in the places of the inputs.
    pub(crate) fn gradients_from(
        &self,
        saved: &[Tensor],
        scale: impl Fn(&Tensor) -> Result<Tensor>,
    ) -> Result<Gradients> {
        let mut saved = saved.iter();
        let mut gradients = Vec::new();
        for is_wanted in self.wanted {
            let unscaled = if is_wanted { saved.next() } else { None };
            gradients.push(unscaled.map(&scale).transpose()?);
        }
        Ok(gradients)
    }
}

impl Operation for OutputLoss {
    fn name(&self) -> &'static str {
        "linear cross-entropy"
    }

    fn output_type(&self, input: DType) -> DType {
        wide_type(input)
    }
}

/// The two operations, one after the other.
impl Backend<Plain> for OutputLoss {
    fn forward(&self, _: &Plain, inputs: &[Tensor]) -> Result<Forward> {
        let loss = self.loss.plain_loss(&self.plain_logits(inputs)?)?;
        Ok(Forward::new(loss).saving(inputs))
    }

    fn backward(&self, _: &Plain, pass: &Pass<'_>) -> Result<Gradients> {
        let logits = self.plain_logits(pass.saved)?;
        let gradient = self.loss.plain_logit_gradient(&logits, pass.gradient()?)?;
        let gradients = [Some(gradient.to_dtype(logits.dtype())?)];
        self.projection.backward(&Plain, &Pass { gradients: &gradients, ..*pass })
    }
}

impl OutputLoss {
    fn plain_logits(&self, inputs: &[Tensor]) -> Result<Tensor> {
        let logits = self.loss.labels.len() * self.loss.classes;
        check_fits_candle(self.name(), logits, inputs[0].device())?;
        Ok(self.projection.forward(&Plain, inputs)?.outputs.remove(0))
    }
}
