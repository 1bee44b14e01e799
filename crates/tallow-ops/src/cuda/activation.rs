use candle_core::{DType, Result, Tensor};
use tallow_cuda::Argument::{self, Write};
use tallow_cuda::{Kernel, Source};

use super::trial::{Inputs, Trial, Tried};
use super::{Cuda, Grid, PRELUDE, arguments, kernel};
use crate::activation::Activation;
use crate::graph::{Forward, Gradients, Pass};
use crate::operation::{Backend, Operation};

static SOURCE: Source =
    Source { name: "activation.cu", parts: &[PRELUDE, include_str!("activation.cu")] };

impl Activation {
    pub(super) fn kernel(self, name: &'static str, dtype: DType) -> Kernel {
        let gate = match self {
            Self::Gelu => "gelu_gate",
            Self::GeluErf => "normal_gate",
            Self::Silu | Self::SwiGlu => "sigmoid_gate",
        };
        let mut kernel = kernel(&SOURCE, name, dtype, &[]);
        kernel.defines.push(format!("GATE={gate}"));
        kernel
    }
}

impl Backend<Cuda> for Activation {
    fn forward(&self, cuda: &Cuda, inputs: &[Tensor]) -> Result<Forward> {
        let x = inputs[0].contiguous()?;
        let up = inputs.get(1).map(Tensor::contiguous).transpose()?;
        let output = cuda.unwritten_like(&x)?;
        let count = x.elem_count();
        cuda.launch(
            self.kernel("activation_forward", x.dtype()),
            Grid::packs(count),
            arguments![&x, up.as_ref(), Write(&output), count],
        )?;
        Ok(Forward::new(output).saving([&x]).saving(&up))
    }

    fn backward(&self, cuda: &Cuda, pass: &Pass<'_>) -> Result<Gradients> {
        let x = &pass.saved[0];
        let up = pass.saved.get(1);
        let gradient = pass.gradient()?.contiguous()?;
        let x_gradient = cuda.unwritten_like(x)?;
        let up_gradient = up.map(|up| cuda.unwritten_like(up)).transpose()?;
        let count = x.elem_count();
        cuda.launch(
            self.kernel("activation_backward", x.dtype()),
            Grid::packs(count),
            arguments![
                x,
                up,
                &gradient,
                Write(&x_gradient),
                Argument::write_if_given(up_gradient.as_ref()),
                count
            ],
        )?;
        Ok(vec![Some(x_gradient), up_gradient])
    }
}

impl Tried for Activation {
    fn trial(&self, _: &Cuda, _: DType) -> Option<Trial> {
        /// Whole packs, and a part of one.
        const SHAPE: &[usize] = &[7, 43];
        let run: fn(&Inputs) -> _ = match self {
            Self::Gelu => |inputs| inputs.differentiate(&[SHAPE], |x| crate::gelu(&x[0])),
            Self::GeluErf => |inputs| inputs.differentiate(&[SHAPE], |x| crate::gelu_erf(&x[0])),
            Self::Silu => |inputs| inputs.differentiate(&[SHAPE], |x| crate::silu(&x[0])),
            Self::SwiGlu => {
                |inputs| inputs.differentiate(&[SHAPE, SHAPE], |x| crate::swiglu(&x[0], &x[1]))
            }
        };
        Some(Trial::new(self.name(), run))
    }
}
