use candle_core::{Module, Result, Shape, Tensor, bail};
use candle_nn::VarBuilder;

use crate::cross_entropy::{CrossEntropy, cross_entropy};
use crate::lora::{Adapted, Adapter, Lora};
use crate::operation::apply;
use crate::output_loss::OutputLoss;
use crate::projection::Projection;
use crate::tensors::width_of;

/// `x · weightᵀ + bias` along the last axis. A frozen weight costs no product in the backward pass.
#[derive(Clone, Debug)]
pub struct Linear {
    layer: candle_nn::Linear,
    adapter: Option<Adapter>,
}

impl Linear {
    /// With the names and first values of [`candle_nn::linear()`].
    pub fn new(inputs: usize, outputs: usize, builder: VarBuilder<'_>) -> Result<Self> {
        candle_nn::linear(inputs, outputs, builder).map(Self::of)
    }

    /// As [`candle_nn::linear_no_bias`].
    pub fn without_bias(inputs: usize, outputs: usize, builder: VarBuilder<'_>) -> Result<Self> {
        candle_nn::linear_no_bias(inputs, outputs, builder).map(Self::of)
    }

    /// `weight` is (outputs, inputs), and may be an embedding's.
    pub fn from_weights(weight: Tensor, bias: Option<Tensor>) -> Self {
        Self::of(candle_nn::Linear::new(weight, bias))
    }

    fn of(layer: candle_nn::Linear) -> Self {
        Self { layer, adapter: None }
    }

    /// Adds the matrices [`Lora::A`] and [`Lora::B`], which leave the output as it is until they are
    /// trained. Give it the layer's own builder, so that they stand beside its weight.
    pub fn with_lora(self, lora: Lora, builder: VarBuilder<'_>) -> Result<Self> {
        if self.adapter.is_some() {
            bail!("LoRA: the layer {} has an adapter already; merge that first", builder.prefix());
        }
        let adapter = Adapter::new(lora, self.weight(), &builder)?;
        Ok(Self { adapter: Some(adapter), ..self })
    }

    /// The same layer with its LoRA [added](Lora::merge) to a copy of the weight, for inference.
    pub fn merged(&self) -> Result<Self> {
        let Some(Adapter { lora, a, b }) = &self.adapter else { return Ok(self.clone()) };
        Ok(Self::from_weights(lora.merge(self.weight(), a, b)?, self.bias().cloned()))
    }

    /// (outputs, inputs), without any LoRA.
    pub fn weight(&self) -> &Tensor {
        self.layer.weight()
    }

    /// (outputs).
    pub fn bias(&self) -> Option<&Tensor> {
        self.layer.bias()
    }

    /// [`cross_entropy`](crate::cross_entropy()) of this layer's output, without ever holding all of
    /// those logits. With a large vocabulary they would be most of a step's memory.
    ///
    /// It computes the gradients along with the loss, for every tensor that tracks one. So evaluate
    /// with weights that track none, or it takes three times as long. A layer with LoRA does hold
    /// all the logits.
    pub fn cross_entropy(
        &self,
        x: &Tensor,
        labels: &Tensor,
        mask: Option<&Tensor>,
    ) -> Result<Tensor> {
        if self.adapter.is_some() {
            return cross_entropy(&self.forward(x)?, labels, mask);
        }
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
        let Some(Adapter { lora, a, b }) = &self.adapter else {
            return apply(projection, &self.inputs_with(x), shape.into());
        };
        let inputs = Vec::from_iter([x, a, b, self.weight()].into_iter().chain(self.bias()));
        apply(Adapted::new(projection, *lora), &inputs, shape.into())
    }
}
