use candle_core::{DType, Module, Result, Tensor};
use tallow_cuda::Argument::{self, Write};
use tallow_cuda::{Kernel, Source};

use super::trial::{Inputs, Trial, Tried, WIDTHS};
use super::{Cuda, Grid, PRELUDE, WARP, arguments};
use crate::graph::{Forward, Gradients, Pass};
use crate::norm::{Norm, NormInputs};
use crate::operation::{Backend, Operation};
use crate::{LayerNorm, RmsNorm};

static SOURCE: Source = Source { name: "norm.cu", parts: &[PRELUDE, include_str!("norm.cu")] };

/// The rows that one block takes in the backward pass. Each block writes two rows of `f32`, so
/// smaller blocks would cost bandwidth.
const BLOCK_ROWS: usize = 16;

pub(super) fn kernel(name: &'static str, dtype: DType) -> Kernel {
    super::kernel(&SOURCE, name, dtype, &[("BLOCK_ROWS", BLOCK_ROWS)])
}

impl Backend<Cuda> for Norm {
    fn forward(&self, cuda: &Cuda, inputs: &[Tensor]) -> Result<Forward> {
        let inputs = inputs.iter().map(Tensor::contiguous).collect::<Result<Vec<_>>>()?;
        let inputs = self.named(&inputs);
        let NormInputs { x, branch, weight, bias } = &inputs;
        let rows = x.elem_count() / self.width;
        let sum = branch.as_ref().map(|branch| cuda.unwritten_like(branch)).transpose()?;
        let normalised = cuda.unwritten_like(x)?;
        let statistics = cuda.unwritten((rows, 2), DType::F32)?;
        cuda.launch(
            kernel("norm_forward", x.dtype()),
            Grid::warps(rows),
            arguments![
                x,
                branch.as_ref(),
                weight,
                bias.as_ref(),
                Argument::write_if_given(sum.as_ref()),
                Write(&normalised),
                Write(&statistics),
                rows,
                self.width,
                self.is_centred,
                self.eps
            ],
        )?;
        Ok(self.forward_giving(normalised, sum, &inputs, Some(&statistics)))
    }

    fn backward(&self, cuda: &Cuda, pass: &Pass<'_>) -> Result<Gradients> {
        let weight = &pass.saved[0];
        let statistics = &pass.saved[1];
        let x = &pass.saved[2];
        let gradient = pass.gradient()?.contiguous()?;
        let sum_gradient = pass.gradients.get(1).and_then(Option::as_ref);
        let sum_gradient = sum_gradient.map(Tensor::contiguous).transpose()?;

        let rows = x.elem_count() / self.width;
        let blocks = rows.div_ceil(BLOCK_ROWS);
        let x_gradient = cuda.unwritten_like(x)?;
        let parts = cuda.unwritten((blocks, 2 * self.width), DType::F32)?;
        cuda.launch(
            kernel("norm_backward", x.dtype()),
            Grid::blocks(blocks, 4 * WARP),
            arguments![
                x,
                weight,
                statistics,
                &gradient,
                sum_gradient.as_ref(),
                Write(&x_gradient),
                Write(&parts),
                rows,
                self.width,
                self.is_centred
            ],
        )?;
        let sums = cuda.sum_parts(&parts, x.dtype())?;
        let weight_gradient = sums.narrow(0, 0, self.width)?;
        let bias_gradient = sums.narrow(0, self.width, self.width)?;
        Ok(self.gradients(x_gradient, weight_gradient, bias_gradient))
    }
}

impl Tried for Norm {
    fn trial(&self, _: &Cuda, _: DType) -> Option<Trial> {
        Some(Trial::new(self.name(), try_kernels))
    }
}

fn try_kernels(inputs: &Inputs) -> Result<Vec<Tensor>> {
    let rms_norm = |x: &[Tensor]| RmsNorm::from_weight(x[1].clone(), 1e-5).forward(&x[0]);
    let layer_norm_of_sum = |x: &[Tensor]| {
        let layer = LayerNorm::from_weights(x[2].clone(), Some(x[3].clone()), 1e-5);
        let (sum, normalised) = layer.forward_sum(&x[0], &x[1])?;
        sum + normalised
    };
    let mut tensors = Vec::new();
    for width in WIDTHS {
        let rows: &[usize] = &[BLOCK_ROWS + 3, width];
        tensors.extend(inputs.differentiate(&[rows, &[width]], rms_norm)?);
        tensors.extend(inputs.differentiate(&[rows, rows, &[width], &[width]], layer_norm_of_sum)?);
    }
    Ok(tensors)
}
