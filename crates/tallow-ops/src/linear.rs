use candle_core::{Module, Result, Shape, Tensor, bail};
use candle_nn::VarBuilder;

use crate::cross_entropy::CrossEntropy;
use crate::operation::apply;
use crate::output_loss::OutputLoss;
use crate::projection::Projection;
use crate::tensors::width_of;

/// `x · weightᵀ + bias` along the last axis. A frozen weight costs no product in the backward pass.
#[derive(Clone, Debug)]
pub struct Linear(candle_nn::Linear);

impl Linear {
    /// With the names and first values of [`candle_nn::linear()`].
    pub fn new(inputs: usize, outputs: usize, builder: VarBuilder<'_>) -> Result<Self> {
        candle_nn::linear(inputs, outputs, builder).map(Self)
    }

    /// As [`candle_nn::linear_no_bias`].
    pub fn without_bias(inputs: usize, outputs: usize, builder: VarBuilder<'_>) -> Result<Self> {
        candle_nn::linear_no_bias(inputs, outputs, builder).map(Self)
    }

    /// `weight` is (outputs, inputs), and may be an embedding's.
    pub fn from_weights(weight: Tensor, bias: Option<Tensor>) -> Self {
        Self(candle_nn::Linear::new(weight, bias))
    }

    /// (outputs, inputs).
    pub fn weight(&self) -> &Tensor {
        self.0.weight()
    }

    /// (outputs).
    pub fn bias(&self) -> Option<&Tensor> {
        self.0.bias()
    }

    /// [`cross_entropy`](crate::cross_entropy()) of this layer's output, without ever holding all of
    /// those logits. With a large vocabulary they would be most of a step's memory.
    ///
    /// It computes the gradients along with the loss, for every tensor that tracks one. So evaluate
    /// with weights that track none, or it takes three times as long.
    pub fn cross_entropy(
        &self,
        x: &Tensor,
        labels: &Tensor,
        mask: Option<&Tensor>,
    ) -> Result<Tensor> {
        let projection = self.projection_of(x)?;
        let loss = CrossEntropy::new(x, projection.outputs, labels, mask)?;
        let inputs = self.inputs_with(x);
        let wanted = [0, 1, 2].map(|input| inputs.get(input).is_some_and(|input| input.track_op()));
        apply(OutputLoss { projection, loss, dtype: x.dtype(), wanted }, &inputs, Shape::from(()))
    }

    fn projection_of(&self, x: &Tensor) -> Result<Projection> {
        let (outputs, inputs) = self.weight().dims2()?;
        let fits_bias = self.bias().is_none_or(|bias| bias.dims() == [outputs]);
        if width_of("linear", x)? != inputs || outputs == 0 || !fits_bias {
            bail!(
                "linear: an input of shape {:?} does not fit a weight of {:?} and a bias of {:?}",
                x.shape(),
                self.weight().shape(),
                self.bias().map(Tensor::shape)
            );
        }
        Ok(Projection { inputs, outputs })
    }

    fn inputs_with<'a>(&'a self, x: &'a Tensor) -> Vec<&'a Tensor> {
        [x, self.weight()].into_iter().chain(self.bias()).collect()
    }
}

impl Module for Linear {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let projection = self.projection_of(x)?;
        let shape = [&x.dims()[..x.rank() - 1], &[projection.outputs]].concat();
        apply(projection, &self.inputs_with(x), shape.into())
    }
}
