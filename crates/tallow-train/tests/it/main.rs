//! The parts of a training loop.

mod checkpoints;
mod copies;
#[cfg(feature = "cuda")]
mod cuda;
mod export;
mod frozen;
mod fused_adamw;
mod group;
mod keeping;
mod optimizer;
mod parameters;
mod pretrained;
mod states;

use candle_core::{DType, Device, Tensor};
use candle_nn::Linear;
use tallow_train::Parameters;

/// A line through three inputs.
fn model(seed: u64, outputs: usize, dtype: DType) -> (Parameters, Linear) {
    let parameters = Parameters::new(seed);
    let model = candle_nn::linear(3, outputs, parameters.builder(dtype, &Device::Cpu)).unwrap();
    (parameters, model)
}

/// The mean square of its outputs on these rows of an endless table.
fn loss(model: &Linear, rows: std::ops::Range<u32>) -> Tensor {
    let inputs =
        Tensor::from_iter((3 * rows.start..3 * rows.end).map(|at| (at as f32).sin()), &Device::Cpu)
            .unwrap();
    let inputs = inputs.reshape((rows.len(), 3)).unwrap().to_dtype(model.weight().dtype()).unwrap();
    inputs.apply(model).unwrap().sqr().unwrap().mean_all().unwrap()
}

fn numbers(tensor: &Tensor) -> Vec<f64> {
    tensor.flatten_all().unwrap().to_dtype(DType::F64).unwrap().to_vec1().unwrap()
}

fn weights(parameters: &Parameters) -> Vec<f64> {
    parameters.named().iter().flat_map(|(_, var)| numbers(var)).collect()
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    let is_close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_close && found.len() == expected.len(), "{found:?} is not {expected:?}");
}
