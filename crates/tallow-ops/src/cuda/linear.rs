//! A linear layer, from cuBLAS's products and the kernels of columns.cu.

use candle_core::{DType, Module, Result, Tensor};

use super::Cuda;
use super::trial::{Inputs, Trial, Tried, WIDTHS};
use crate::Linear;
use crate::graph::{Forward, Gradients, Pass};
use crate::lora::Adapted;
use crate::operation::{Backend, Operation};
use crate::projection::Projection;
use crate::tensors::as_rows;

impl Backend<Cuda> for Projection {
    fn forward(&self, cuda: &Cuda, inputs: &[Tensor]) -> Result<Forward> {
        let x = as_rows(&inputs[0])?;
        let weight = inputs[1].contiguous()?;
        let output = cuda.unwritten((x.dim(0)?, self.outputs), x.dtype())?;
        cuda.project(&x, &weight, inputs.get(2), &output)?;
        Ok(Forward::new(output).saving([&x, &weight]))
    }

    fn backward(&self, cuda: &Cuda, pass: &Pass<'_>) -> Result<Gradients> {
        let gradient = as_rows(pass.gradient()?)?;
        Ok(vec![
            pass.if_wanted(0, || cuda.product(&gradient, &pass.saved[1]))?,
            pass.if_wanted(1, || cuda.product(&gradient.t()?, &pass.saved[0]))?,
            pass.if_wanted(2, || cuda.sum_columns(&gradient))?,
        ])
    }
}

impl Cuda {
    /// The product is added to the bias, so that their sum is rounded once.
    pub(super) fn project(
        &self,
        x: &Tensor,
        weight: &Tensor,
        bias: Option<&Tensor>,
        output: &Tensor,
    ) -> Result<()> {
        if let Some(bias) = bias {
            self.fill_rows(output, bias)?;
        }
        self.multiply(x, &weight.t()?, output, bias.is_some())
    }

    fn product(&self, left: &Tensor, right: &Tensor) -> Result<Tensor> {
        let output = self.unwritten((left.dim(0)?, right.dim(1)?), left.dtype())?;
        self.multiply(left, right, &output, false)?;
        Ok(output)
    }
}

impl Tried for Projection {
    fn trial(&self, _: &Cuda, _: DType) -> Option<Trial> {
        Some(Trial::new(self.name(), try_kernels))
    }
}

/// It launches no other kernels than a plain layer does.
impl Tried for Adapted {
    fn trial(&self, cuda: &Cuda, dtype: DType) -> Option<Trial> {
        self.base.trial(cuda, dtype)
    }
}

fn try_kernels(inputs: &Inputs) -> Result<Vec<Tensor>> {
    let layer =
        |x: &[Tensor]| Linear::from_weights(x[1].clone(), Some(x[2].clone())).forward(&x[0]);
    let mut tensors = Vec::new();
    for outputs in WIDTHS {
        tensors.extend(inputs.differentiate(&[&[70, 8], &[outputs, 8], &[outputs]], layer)?);
    }
    Ok(tensors)
}
