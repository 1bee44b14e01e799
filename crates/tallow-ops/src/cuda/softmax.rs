use candle_core::{DType, Result, Tensor};
use tallow_cuda::Argument::Write;
use tallow_cuda::{Kernel, Source};

use super::trial::{Inputs, Trial, Tried, WIDTHS};
use super::{Cuda, Grid, PRELUDE, arguments};
use crate::graph::{Forward, Gradients, Pass};
use crate::operation::{Backend, Operation};
use crate::softmax::{Softmax, softmax};

/// The source that softmax and cross-entropy share.
pub(super) const EXPONENTIALS: &str = include_str!("softmax.cuh");

static SOURCE: Source =
    Source { name: "softmax.cu", parts: &[PRELUDE, EXPONENTIALS, include_str!("softmax.cu")] };

pub(super) fn kernel(name: &'static str, dtype: DType) -> Kernel {
    super::kernel(&SOURCE, name, dtype, &[])
}

impl Backend<Cuda> for Softmax {
    fn forward(&self, cuda: &Cuda, inputs: &[Tensor]) -> Result<Forward> {
        let scores = inputs[0].contiguous()?;
        let weights = cuda.unwritten_like(&scores)?;
        cuda.launch(
            kernel("softmax_forward", scores.dtype()),
            Grid::rows(scores.elem_count() / self.width, self.width),
            arguments![&scores, Write(&weights), self.width],
        )?;
        Ok(Forward::new(weights).saving_output(0))
    }

    fn backward(&self, cuda: &Cuda, pass: &Pass<'_>) -> Result<Gradients> {
        let weights = &pass.saved[0];
        let gradient = pass.gradient()?.contiguous()?;
        let score_gradient = cuda.unwritten_like(weights)?;
        cuda.launch(
            kernel("softmax_backward", weights.dtype()),
            Grid::rows(weights.elem_count() / self.width, self.width),
            arguments![weights, &gradient, Write(&score_gradient), self.width],
        )?;
        Ok(vec![Some(score_gradient)])
    }
}

impl Tried for Softmax {
    fn trial(&self, _: &Cuda, _: DType) -> Option<Trial> {
        Some(Trial::new(self.name(), try_kernels))
    }
}

fn try_kernels(inputs: &Inputs) -> Result<Vec<Tensor>> {
    /// Takes more than one warp.
    const LONG_ROW: usize = 1100;
    let mut tensors = Vec::new();
    for width in WIDTHS.into_iter().chain([LONG_ROW]) {
        tensors.extend(inputs.differentiate(&[&[3, width]], |x| softmax(&x[0]))?);
    }
    Ok(tensors)
}
