//! Each activation is `x` times a gate that rises from 0 to 1.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};
use std::marker::PhantomData;

use candle_core::{Result, Tensor, bail};
use candle_nn::ops::sigmoid;

use crate::cpu::{math, threads, vectorised};
use crate::operation::{Operation, Pass, apply, widen};

/// GELU in its tanh form, as candle's `gelu` and PyTorch's with `approximate="tanh"`.
pub fn gelu(x: &Tensor) -> Result<Tensor> {
    apply(Activation::<Gelu>(PhantomData), &[x], x.shape().clone())
}

/// GELU by the error function, as candle's `gelu_erf` and PyTorch's default.
pub fn gelu_erf(x: &Tensor) -> Result<Tensor> {
    apply(Activation::<GeluErf>(PhantomData), &[x], x.shape().clone())
}

/// `x · sigmoid(x)`.
pub fn silu(x: &Tensor) -> Result<Tensor> {
    apply(Activation::<Silu>(PhantomData), &[x], x.shape().clone())
}

/// `silu(gate) · up`, for two tensors of one shape.
pub fn swiglu(gate: &Tensor, up: &Tensor) -> Result<Tensor> {
    if gate.shape() != up.shape() {
        bail!("swiglu: the shapes {:?} and {:?} differ", gate.shape(), up.shape());
    }
    apply(SwiGlu, &[gate, up], gate.shape().clone())
}

trait Gate: Send + Sync + 'static {
    const NAME: &str;

    /// The gate and its slope.
    fn at(x: f32) -> (f32, f32);
    fn plain_at(x: &Tensor) -> Result<(Tensor, Tensor)>;
    /// The whole activation, by candle's kernel.
    fn kernel(x: &Tensor) -> Result<Tensor>;
}

struct Silu;

impl Gate for Silu {
    const NAME: &str = "silu";

    #[inline(always)]
    fn at(x: f32) -> (f32, f32) {
        let small = math::exp(-x.abs());
        let upper = 1.0 / (1.0 + small);
        let lower = small * upper;
        (if x < 0.0 { lower } else { upper }, upper * lower)
    }

    fn plain_at(x: &Tensor) -> Result<(Tensor, Tensor)> {
        let gate = sigmoid(x)?;
        let slope = (&gate * gate.affine(-1.0, 1.0)?)?;
        Ok((gate, slope))
    }

    fn kernel(x: &Tensor) -> Result<Tensor> {
        x.silu()
    }
}

/// Its gate, (1 + tanh u) / 2, is the sigmoid of 2u.
struct Gelu;

impl Gelu {
    const LINEAR: f64 = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    const CUBIC: f64 = 0.044715 * Self::LINEAR;
}

impl Gate for Gelu {
    const NAME: &str = "gelu";

    #[inline(always)]
    fn at(x: f32) -> (f32, f32) {
        let cubic = Self::CUBIC as f32 * x * x;
        let (gate, slope) = Silu::at(x * (Self::LINEAR as f32 + cubic));
        (gate, slope * (Self::LINEAR as f32 + 3.0 * cubic))
    }

    fn plain_at(x: &Tensor) -> Result<(Tensor, Tensor)> {
        let square = x.sqr()?;
        let (gate, slope) = Silu::plain_at(&(x * square.affine(Self::CUBIC, Self::LINEAR)?)?)?;
        Ok((gate, (slope * square.affine(3.0 * Self::CUBIC, Self::LINEAR)?)?))
    }

    fn kernel(x: &Tensor) -> Result<Tensor> {
        x.gelu()
    }
}

/// Its gate is the normal distribution's.
struct GeluErf;

impl GeluErf {
    const PEAK_DENSITY: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0;
}

impl Gate for GeluErf {
    const NAME: &str = "gelu_erf";

    /// The tail is Zelen and Severo's approximation, which is within 10⁻⁷.
    #[inline(always)]
    fn at(x: f32) -> (f32, f32) {
        const TAIL: [f32; 6] =
            [1.330_274_5, -1.821_255_9, 1.781_477_9, -0.356_563_78, 0.319_381_53, 0.0];
        let density = Self::PEAK_DENSITY as f32 * math::exp(-0.5 * x * x);
        let tail = density * math::polynomial(TAIL, 1.0 / (1.0 + 0.231_641_9 * x.abs()));
        (if x < 0.0 { tail } else { 1.0 - tail }, density)
    }

    fn plain_at(x: &Tensor) -> Result<(Tensor, Tensor)> {
        let gate = (x * FRAC_1_SQRT_2)?.erf()?.affine(0.5, 0.5)?;
        Ok((gate, ((x.sqr()? * -0.5)?.exp()? * Self::PEAK_DENSITY)?))
    }

    fn kernel(x: &Tensor) -> Result<Tensor> {
        x.gelu_erf()
    }
}

struct Activation<G>(PhantomData<G>);

impl<G: Gate> Activation<G> {
    /// With `factors`, each value is multiplied by its own.
    fn values(x: &[f32], factors: Option<&[f32]>) -> Vec<f32> {
        threads::fill(x.len(), threads::TASK, |start, values| {
            vectorised!({
                for (value, &x) in values.iter_mut().zip(&x[start..]) {
                    *value = x * G::at(x).0;
                }
                multiply_by(values, factors, start);
            });
        })
    }

    /// Of `x`, where the output is the activation times `factors`.
    fn gradient(x: &[f32], gradient: &[f32], factors: Option<&[f32]>) -> Vec<f32> {
        threads::fill(x.len(), threads::TASK, |start, values| {
            vectorised!({
                for ((value, &x), gradient) in
                    values.iter_mut().zip(&x[start..]).zip(&gradient[start..])
                {
                    let (gate, slope) = G::at(x);
                    *value = gradient * (gate + x * slope);
                }
                multiply_by(values, factors, start);
            });
        })
    }

    fn plain_gradient(x: &Tensor, gradient: &Tensor) -> Result<Tensor> {
        let x = widen(x)?;
        let (gate, slope) = G::plain_at(&x)?;
        widen(gradient)? * (gate + (x * slope)?)?
    }
}

#[inline(always)]
fn multiply_by(values: &mut [f32], factors: Option<&[f32]>, start: usize) {
    if let Some(factors) = factors {
        values.iter_mut().zip(&factors[start..]).for_each(|(value, factor)| *value *= factor);
    }
}

impl<G: Gate> Operation for Activation<G> {
    fn name(&self) -> &'static str {
        G::NAME
    }

    fn fused(&self, inputs: &[&[f32]]) -> Vec<f32> {
        Self::values(inputs[0], None)
    }

    fn fused_backward(&self, pass: &Pass<'_, &[f32]>) -> Vec<Option<Vec<f32>>> {
        vec![Some(Self::gradient(pass.inputs[0], pass.gradient, None))]
    }

    fn plain(&self, inputs: &[Tensor]) -> Result<Tensor> {
        G::kernel(&inputs[0])
    }

    fn plain_backward(&self, pass: &Pass<'_, &Tensor>) -> Result<Vec<Option<Tensor>>> {
        Ok(vec![Some(Self::plain_gradient(pass.inputs[0], pass.gradient)?)])
    }
}

struct SwiGlu;

impl Operation for SwiGlu {
    fn name(&self) -> &'static str {
        "swiglu"
    }

    fn fused(&self, inputs: &[&[f32]]) -> Vec<f32> {
        Activation::<Silu>::values(inputs[0], Some(inputs[1]))
    }

    fn fused_backward(&self, pass: &Pass<'_, &[f32]>) -> Vec<Option<Vec<f32>>> {
        let gate = pass.inputs[0];
        vec![
            pass.gradient_of(0, || {
                Activation::<Silu>::gradient(gate, pass.gradient, Some(pass.inputs[1]))
            }),
            pass.gradient_of(1, || Activation::<Silu>::values(gate, Some(pass.gradient))),
        ]
    }

    fn plain(&self, inputs: &[Tensor]) -> Result<Tensor> {
        inputs[0].silu()? * &inputs[1]
    }

    fn plain_backward(&self, pass: &Pass<'_, &Tensor>) -> Result<Vec<Option<Tensor>>> {
        let gate = pass.inputs[0];
        let of_gate = Activation::<Silu>::plain_gradient(gate, &(pass.gradient * pass.inputs[1])?)?;
        Ok(vec![Some(of_gate), Some((pass.gradient * gate.silu()?)?)])
    }
}
