use candle_core::{Result, Tensor};

use super::half_precision::with_floats;
use super::slices::flat;
use super::{Cpu, math, threads, vectorised};
use crate::activation::{Activation, GELU_CUBIC, GELU_LINEAR, PEAK_DENSITY};
use crate::graph::{Forward, Gradients, Pass};
use crate::operation::Backend;

impl Backend<Cpu> for Activation {
    fn forward(&self, _: &Cpu, inputs: &[Tensor]) -> Result<Forward> {
        let output = with_floats(inputs, |inputs| self.values(inputs[0], inputs.get(1).copied()))?;
        Ok(Forward::new(flat(output)?).saving(inputs))
    }

    fn backward(&self, _: &Cpu, pass: &Pass<'_>) -> Result<Gradients> {
        with_floats([pass.gradient()?].into_iter().chain(pass.saved), |all| {
            let gradient = all[0];
            let x = all[1];
            let up = all.get(2).copied();
            Ok(vec![
                pass.if_wanted(0, || flat(self.x_gradient(x, gradient, up)))?,
                pass.if_wanted(1, || flat(self.values(x, Some(gradient))))?,
            ])
        })?
    }
}

impl Activation {
    fn values(self, x: &[f32], factors: Option<&[f32]>) -> Vec<f32> {
        match self {
            Self::Gelu => values::<Gelu>(x, factors),
            Self::GeluErf => values::<Normal>(x, factors),
            Self::Silu | Self::SwiGlu => values::<Sigmoid>(x, factors),
        }
    }

    fn x_gradient(self, x: &[f32], gradient: &[f32], factors: Option<&[f32]>) -> Vec<f32> {
        match self {
            Self::Gelu => x_gradient::<Gelu>(x, gradient, factors),
            Self::GeluErf => x_gradient::<Normal>(x, gradient, factors),
            Self::Silu | Self::SwiGlu => x_gradient::<Sigmoid>(x, gradient, factors),
        }
    }
}

trait Gate {
    /// The gate and its slope.
    fn at(x: f32) -> (f32, f32);
}

struct Sigmoid;

impl Gate for Sigmoid {
    #[inline(always)]
    fn at(x: f32) -> (f32, f32) {
        let small = math::exp(-x.abs());
        let upper = 1.0 / (1.0 + small);
        let lower = small * upper;
        (if x < 0.0 { lower } else { upper }, upper * lower)
    }
}

struct Gelu;

impl Gate for Gelu {
    #[inline(always)]
    fn at(x: f32) -> (f32, f32) {
        let cubic = GELU_CUBIC as f32 * x * x;
        let (gate, slope) = Sigmoid::at(x * (GELU_LINEAR as f32 + cubic));
        (gate, slope * (GELU_LINEAR as f32 + 3.0 * cubic))
    }
}

struct Normal;

impl Gate for Normal {
    /// The tail is Zelen and Severo's approximation, which is within 10⁻⁷.
    #[inline(always)]
    fn at(x: f32) -> (f32, f32) {
        const TAIL: [f32; 6] =
            [1.330_274_5, -1.821_255_9, 1.781_477_9, -0.356_563_78, 0.319_381_53, 0.0];
        let density = PEAK_DENSITY as f32 * math::exp(-0.5 * x * x);
        let tail = density * math::polynomial(TAIL, 1.0 / (1.0 + 0.231_641_9 * x.abs()));
        (if x < 0.0 { tail } else { 1.0 - tail }, density)
    }
}

/// With `factors`, each value is multiplied by the factor at its index.
fn values<G: Gate>(x: &[f32], factors: Option<&[f32]>) -> Vec<f32> {
    threads::fill(x.len(), threads::TASK, |start, values| {
        vectorised!({
            for (value, &x) in values.iter_mut().zip(&x[start..]) {
                *value = x * G::at(x).0;
            }
            multiply_by(values, factors, start);
        });
    })
}

/// The gradient of `x`, for an output that is the activation times `factors`.
fn x_gradient<G: Gate>(x: &[f32], gradient: &[f32], factors: Option<&[f32]>) -> Vec<f32> {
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

#[inline(always)]
fn multiply_by(values: &mut [f32], factors: Option<&[f32]>, start: usize) {
    if let Some(factors) = factors {
        values.iter_mut().zip(&factors[start..]).for_each(|(value, factor)| *value *= factor);
    }
}
