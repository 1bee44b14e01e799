//! A parameter's first values, from Tallow's generator.

use candle_core::{Device, Result, Shape, Tensor};
use candle_nn::Init;
use candle_nn::init::NormalOrUniform;
use tallow_loader::Rng;

/// In `f64`, on the CPU.
pub(crate) fn values(init: Init, shape: &Shape, mut rng: Rng) -> Result<Tensor> {
    let values = (0..shape.elem_count()).map(|_| draw(init, shape, &mut rng)).collect();
    Tensor::from_vec(values, shape, &Device::Cpu)
}

fn draw(init: Init, shape: &Shape, rng: &mut Rng) -> f64 {
    match init {
        Init::Const(value) => value,
        Init::Randn { mean, stdev } => mean + stdev * rng.normal(),
        Init::Uniform { lo, up } => lo + (up - lo) * rng.uniform(),
        Init::Kaiming { dist, fan, non_linearity } => {
            let deviation = non_linearity.gain() / (fan.for_shape(shape) as f64).sqrt();
            match dist {
                NormalOrUniform::Normal => deviation * rng.normal(),
                NormalOrUniform::Uniform => deviation * 3f64.sqrt() * (2.0 * rng.uniform() - 1.0),
            }
        }
    }
}
