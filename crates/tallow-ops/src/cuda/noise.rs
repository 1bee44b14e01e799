use candle_core::{DType, Result, Tensor};
use tallow_cuda::Argument::{self, Integer, Struct, Write};
use tallow_cuda::{Kernel, Source};

use super::trial::{Inputs, Trial, Tried};
use super::{Cuda, Grid, PRELUDE, arguments};
use crate::Noise;
use crate::graph::{Forward, Gradients, Pass};
use crate::noise::draw::{Distribution, Draw};
use crate::noise::dropout::Dropout;
use crate::operation::Backend;

static SOURCE: Source = Source { name: "noise.cu", parts: &[PRELUDE, include_str!("noise.cu")] };

pub(super) fn kernel(name: &'static str, dtype: DType) -> Kernel {
    super::kernel(&SOURCE, name, dtype, &[])
}

impl Cuda {
    /// Flat. `x` is what a mask multiplies.
    pub(crate) fn draw(
        &self,
        draw: Draw,
        count: usize,
        dtype: DType,
        x: Option<&Tensor>,
    ) -> Result<Tensor> {
        let (name, own_arguments): (_, Vec<Argument<'_>>) = match draw.distribution {
            Distribution::Normal => ("noise_normal", Vec::new()),
            Distribution::Uniform { bits } => ("noise_uniform", arguments![bits as usize]),
            Distribution::Mask { threshold, factor } => {
                ("noise_mask", arguments![x, threshold as usize, f64::from(factor)])
            }
        };
        let output = self.unwritten(count, dtype)?;
        let stream = [draw.stream.key, draw.stream.step].map(|word| Integer(word.cast_signed()));
        let mut arguments = arguments![Write(&output), count, Struct(stream.into())];
        arguments.extend(own_arguments);
        self.launch(kernel(name, dtype), Grid::packs(count), arguments)?;
        Ok(output)
    }
}

impl Backend<Cuda> for Dropout {
    fn forward(&self, cuda: &Cuda, inputs: &[Tensor]) -> Result<Forward> {
        Ok(Forward::new(self.masked_on(cuda, &inputs[0])?))
    }

    fn backward(&self, cuda: &Cuda, pass: &Pass<'_>) -> Result<Gradients> {
        Ok(vec![Some(self.masked_on(cuda, pass.gradient()?)?)])
    }
}

impl Dropout {
    fn masked_on(&self, cuda: &Cuda, x: &Tensor) -> Result<Tensor> {
        cuda.draw(self.mask, x.elem_count(), x.dtype(), Some(&x.contiguous()?))
    }
}

impl Tried for Draw {
    fn trial(&self, _: &Cuda, _: DType) -> Option<Trial> {
        Some(Trial::new("noise", try_kernels))
    }
}

impl Tried for Dropout {
    fn trial(&self, cuda: &Cuda, dtype: DType) -> Option<Trial> {
        self.mask.trial(cuda, dtype)
    }
}

fn try_kernels(inputs: &Inputs) -> Result<Vec<Tensor>> {
    /// Whole packs, and a part of one.
    const SHAPE: &[usize] = &[7, 43];
    let noise = Noise::new(1).named("trial").at_step(3 << 31);
    let mut tensors = inputs.differentiate(&[SHAPE], |x| noise.dropout(&x[0], 0.3))?;
    tensors.push(noise.normal(SHAPE, inputs.dtype, &inputs.device)?);
    tensors.push(noise.uniform(SHAPE, inputs.dtype, &inputs.device)?);
    Ok(tensors)
}
