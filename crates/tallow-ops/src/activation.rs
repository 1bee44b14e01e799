//! Each activation is `x` times a gate that rises from 0 to 1.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use candle_core::{Result, Tensor, bail};

use crate::graph::{Forward, Gradients, Pass};
use crate::operation::{Backend, Operation, Plain, apply};
use crate::tensors::widen;

/// GELU in its tanh form, as candle's `gelu` and PyTorch's with `approximate="tanh"`.
pub fn gelu(x: &Tensor) -> Result<Tensor> {
    apply(Activation::Gelu, &[x], x.shape().clone())
}

/// GELU by the error function, as candle's `gelu_erf` and PyTorch's default.
pub fn gelu_erf(x: &Tensor) -> Result<Tensor> {
    apply(Activation::GeluErf, &[x], x.shape().clone())
}

/// `x · sigmoid(x)`.
pub fn silu(x: &Tensor) -> Result<Tensor> {
    apply(Activation::Silu, &[x], x.shape().clone())
}

/// `silu(gate) · up`, for two tensors of one shape.
pub fn swiglu(gate: &Tensor, up: &Tensor) -> Result<Tensor> {
    if gate.shape() != up.shape() {
        bail!("swiglu: the shapes {:?} and {:?} differ", gate.shape(), up.shape());
    }
    apply(Activation::SwiGlu, &[gate, up], gate.shape().clone())
}

/// Every back end saves the inputs.
#[derive(Clone, Copy)]
pub(crate) enum Activation {
    /// Its gate, (1 + tanh u) / 2, is the sigmoid of 2u = `GELU_LINEAR` x + `GELU_CUBIC` x³.
    Gelu,
    /// Its gate is the standard normal distribution's CDF.
    GeluErf,
    Silu,
    /// SiLU times a second input.
    SwiGlu,
}

pub(crate) const GELU_LINEAR: f64 = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
pub(crate) const GELU_CUBIC: f64 = 0.044715 * GELU_LINEAR;
/// The standard normal distribution's density at 0.
pub(crate) const PEAK_DENSITY: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0;

impl Operation for Activation {
    fn name(&self) -> &'static str {
        match self {
            Self::Gelu => "gelu",
            Self::GeluErf => "gelu_erf",
            Self::Silu => "silu",
            Self::SwiGlu => "swiglu",
        }
    }
}

/// It computes in `f32` at least: in half precision, 1 + tanh cancels for negative `x`.
impl Backend<Plain> for Activation {
    fn forward(&self, _: &Plain, inputs: &[Tensor]) -> Result<Forward> {
        let x = widen(&inputs[0])?;
        let mut output = (&x * self.gate(&x)?)?;
        if let Some(up) = inputs.get(1) {
            output = (output * widen(up)?)?;
        }
        Ok(Forward::new(output).saving(inputs))
    }

    fn backward(&self, _: &Plain, pass: &Pass<'_>) -> Result<Gradients> {
        let x = widen(&pass.saved[0])?;
        let gradient = widen(pass.gradient()?)?;
        let gate = self.gate(&x)?;
        let derivative = (&gate + (&x * self.slope(&x, &gate)?)?)?;
        let x_gradient = (&gradient * derivative)?;
        let Some(up) = pass.saved.get(1) else { return Ok(vec![Some(x_gradient)]) };
        let up_gradient = ((gradient * x)? * gate)?;
        Ok(vec![Some((x_gradient * widen(up)?)?), Some(up_gradient)])
    }
}

impl Activation {
    fn gate(self, x: &Tensor) -> Result<Tensor> {
        match self {
            Self::Gelu => sigmoid(&(x * x.sqr()?.affine(GELU_CUBIC, GELU_LINEAR)?)?),
            Self::GeluErf => (x * FRAC_1_SQRT_2)?.erf()?.affine(0.5, 0.5),
            Self::Silu | Self::SwiGlu => sigmoid(x),
        }
    }

    /// The gate's derivative.
    fn slope(self, x: &Tensor, gate: &Tensor) -> Result<Tensor> {
        let sigmoid_slope = || gate * gate.affine(-1.0, 1.0)?;
        match self {
            Self::Gelu => sigmoid_slope()? * x.sqr()?.affine(3.0 * GELU_CUBIC, GELU_LINEAR)?,
            Self::GeluErf => (x.sqr()? * -0.5)?.exp()? * PEAK_DENSITY,
            Self::Silu | Self::SwiGlu => sigmoid_slope(),
        }
    }
}

fn sigmoid(x: &Tensor) -> Result<Tensor> {
    (x.neg()?.exp()? + 1.0)?.recip()
}
