use candle_core::{DType, Result, Tensor};
use tallow_cuda::Argument::Write;
use tallow_cuda::{Kernel, Source};

use super::softmax::EXPONENTIALS;
use super::trial::{Inputs, Trial, Tried, WIDTHS};
use super::{Cuda, Grid, PRELUDE, arguments};
use crate::cross_entropy::{CrossEntropy, cross_entropies, cross_entropy};
use crate::graph::{Forward, Gradients, Pass};
use crate::operation::{Backend, Operation};

static SOURCE: Source = Source {
    name: "cross_entropy.cu",
    parts: &[PRELUDE, EXPONENTIALS, include_str!("cross_entropy.cu")],
};

pub(super) fn kernel(name: &'static str, dtype: DType) -> Kernel {
    super::kernel(&SOURCE, name, dtype, &[])
}

/// It saves the logits, each row's shift and total and, for a mean, what that was divided by.
impl Backend<Cuda> for CrossEntropy {
    fn forward(&self, cuda: &Cuda, inputs: &[Tensor]) -> Result<Forward> {
        let logits = inputs[0].contiguous()?;
        let labels = &self.labels.values;
        let rows = self.labels.len();
        let losses = cuda.unwritten(rows, DType::F32)?;
        let exponentials = cuda.unwritten((rows, 2), DType::F32)?;
        let stride = self.classes;
        cuda.launch(
            kernel("cross_entropy_forward", logits.dtype()),
            Grid::rows(rows, self.classes),
            arguments![&logits, labels, Write(&losses), Write(&exponentials), self.classes, stride],
        )?;
        if !self.is_mean {
            return Ok(Forward::new(losses).saving([&logits, &exponentials]));
        }
        let (mean, divisor) = self.mean_and_divisor(cuda, &losses, logits.dtype())?;
        Ok(Forward::new(mean).saving([&logits, &exponentials, &divisor]))
    }

    fn backward(&self, cuda: &Cuda, pass: &Pass<'_>) -> Result<Gradients> {
        let logits = &pass.saved[0];
        let exponentials = &pass.saved[1];
        let divisor = pass.saved.get(2);
        let gradient = pass.gradient()?.contiguous()?;
        let logit_gradient = cuda.unwritten_like(logits)?;
        cuda.launch(
            kernel("cross_entropy_backward", logits.dtype()),
            Grid::rows(self.labels.len(), self.classes),
            arguments![
                logits,
                &self.labels.values,
                exponentials,
                &gradient,
                divisor,
                Write(&logit_gradient),
                self.classes
            ],
        )?;
        Ok(vec![Some(logit_gradient)])
    }
}

impl CrossEntropy {
    /// `dtype` is that of the logits, since the source has already been compiled for that type.
    pub(super) fn mean_and_divisor(
        &self,
        cuda: &Cuda,
        losses: &Tensor,
        dtype: DType,
    ) -> Result<(Tensor, Tensor)> {
        let rows = self.labels.len();
        let mean = cuda.unwritten((), DType::F32)?;
        let divisor = cuda.unwritten((), DType::F32)?;
        cuda.launch(
            kernel("cross_entropy_mean", dtype),
            Grid::rows(1, rows),
            arguments![losses, &self.labels.values, Write(&mean), Write(&divisor), rows],
        )?;
        Ok((mean, divisor))
    }
}

impl Tried for CrossEntropy {
    fn trial(&self, _: &Cuda, _: DType) -> Option<Trial> {
        Some(Trial::new(self.name(), try_kernels))
    }
}

fn try_kernels(inputs: &Inputs) -> Result<Vec<Tensor>> {
    let labels = inputs.integers(&[5], |row| row * 5)?;
    let mask = inputs.integers(&[5], |row| row % 3)?;
    let mut tensors = Vec::new();
    for (classes, loss) in WIDTHS.into_iter().zip([cross_entropy, cross_entropies]) {
        tensors
            .extend(inputs.differentiate(&[&[5, classes]], |x| loss(&x[0], &labels, Some(&mask)))?);
    }
    Ok(tensors)
}
