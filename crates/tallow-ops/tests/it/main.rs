//! Each operation against its formula, written out in `f64` and differentiated by candle.
//!
//! With the feature `cuda` the operations run on the first GPU, and the formulas still on the CPU.

mod attention;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(feature = "cuda")]
mod emulator;
mod graph;
mod layers;
mod lora;
mod noise;
mod optimizer;
mod refusals;
mod threads;

use candle_core::{DType, Device, Result, Tensor, Var};
use tallow_ops::on_plain_path;

/// The one under test. Each test has an opening of its own, so that none sees another's faults.
fn device() -> Device {
    thread_local! {
        static DEVICE: Device =
            if cfg!(feature = "cuda") { tallow_cuda::open(0).unwrap() } else { Device::Cpu };
    }
    DEVICE.with(Device::clone)
}

fn on_device(tensor: &Tensor) -> Tensor {
    tensor.to_device(&device()).unwrap()
}

/// Numbers from −2 to 2 that every float type holds exactly. `salt` makes others.
fn numbers(shape: &[usize], salt: u64) -> Tensor {
    let draw = |place: usize| {
        let mixed = (place as u64 + (salt << 32) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mixed = (mixed ^ mixed >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        (mixed >> 56) as f64 / 64.0 - 2.0
    };
    let values = (0..shape.iter().product()).map(draw).collect();
    Tensor::from_vec(values, shape, &Device::Cpu).unwrap()
}

fn inputs(shapes: &[&[usize]]) -> Vec<Tensor> {
    shapes.iter().zip(0..).map(|(shape, salt)| numbers(shape, salt)).collect()
}

fn ids(shape: &[usize], id_at: impl Fn(u32) -> u32) -> Tensor {
    let values = (0..shape.iter().product::<usize>() as u32).map(id_at).collect();
    Tensor::from_vec(values, shape, &Device::Cpu).unwrap()
}

fn flat(tensor: &Tensor) -> Vec<f64> {
    let tensor = tensor.detach().to_device(&Device::Cpu).unwrap();
    tensor.flatten_all().unwrap().to_dtype(DType::F64).unwrap().to_vec1().unwrap()
}

type Formula<'a> = &'a dyn Fn(&[Tensor]) -> Result<Tensor>;
type View = fn(&Tensor) -> Result<Tensor>;

/// The same numbers as they are, after others in their storage, and with gaps.
const VIEWS: [View; 3] = [
    |x| Ok(x.clone()),
    |x| Tensor::stack(&[&x.neg()?, x], 0)?.get(1),
    |x| Tensor::stack(&[&x.neg()?, x], x.rank())?.contiguous()?.get_on_dim(x.rank(), 1),
];

/// The result, then each input's gradient, on the device under test.
fn run(inputs: &[Tensor], dtype: DType, view: View, formula: Formula<'_>) -> Result<Vec<Tensor>> {
    run_on(&device(), inputs, dtype, view, formula)
}

fn run_on(
    device: &Device,
    inputs: &[Tensor],
    dtype: DType,
    view: View,
    formula: Formula<'_>,
) -> Result<Vec<Tensor>> {
    let variable = |input: &Tensor| Var::from_tensor(&input.to_dtype(dtype)?.to_device(device)?);
    let variables = inputs.iter().map(variable).collect::<Result<Vec<_>>>()?;
    let views = variables.iter().map(|input| view(input)).collect::<Result<Vec<_>>>()?;
    let result = formula(&views)?;
    let factors = numbers(result.dims(), 99).to_dtype(result.dtype())?.to_device(device)?;
    let mut gradients = (&result * factors)?.backward()?;
    let gradients = variables.iter().map(|input| gradients.remove(input).expect("a gradient"));
    Ok([result].into_iter().chain(gradients).collect())
}

/// On both paths, for every type and view.
#[track_caller]
fn assert_equals_formula(inputs: &[Tensor], ours: Formula<'_>, formula: Formula<'_>) {
    let expected = run_on(&Device::Cpu, inputs, DType::F64, VIEWS[0], formula).unwrap();
    let strided = VIEWS.map(|view| (DType::F32, view, 1e-5));
    let types = [(DType::F64, 1e-6), (DType::F16, 5e-3), (DType::BF16, 4e-2)];
    for (dtype, view, tolerance) in strided.into_iter().chain(types.map(|(a, b)| (a, VIEWS[0], b)))
    {
        let compute = || run(inputs, dtype, view, ours).unwrap();
        for (path, found) in [("fused", compute()), ("plain", on_plain_path(compute))] {
            for (place, (found, expected)) in found.iter().zip(&expected).enumerate() {
                assert_eq!(found.dims(), expected.dims());
                assert!(place == 0 || found.dtype() == dtype);
                let error = relative_error(found, expected);
                let shape = inputs[0].shape();
                assert!(
                    error <= tolerance,
                    "{shape:?}, {path}, {dtype:?}, tensor {place}: {error:e}"
                );
            }
        }
    }
}

/// The largest difference, as a share of the largest expected number, or of 1. NaN if there is one.
fn relative_error(found: &Tensor, expected: &Tensor) -> f64 {
    let expected = flat(expected);
    let scale = expected.iter().fold(1.0, |most: f64, x| most.max(x.abs()));
    let errors = flat(found).into_iter().zip(expected).map(|(a, b)| (a - b).abs() / scale);
    errors.fold(0.0, |most, error| if error > most || error.is_nan() { error } else { most })
}
