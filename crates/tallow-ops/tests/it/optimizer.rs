//! AdamW over many tensors, against its formula in `f64`.

use candle_core::{DType, Result, Tensor, Var};
use candle_nn::ParamsAdamW;
use tallow_ops::{AdamWParameter, adamw_step, on_plain_path};

use crate::{device, flat, numbers, on_device};

pub const PARAMS: ParamsAdamW =
    ParamsAdamW { lr: 0.1, beta1: 0.8, beta2: 0.9, eps: 1e-3, weight_decay: 0.5 };
const MAX_NORM: f64 = 30.0;
const STEPS: u64 = 3;

/// A weight with its optimizer's state.
pub struct Trained {
    pub weight: Var,
    master: Option<Var>,
    moments: [Var; 2],
}

impl Trained {
    pub fn new(first_values: &Tensor, dtype: DType) -> Result<Self> {
        let zeros = || Var::zeros(first_values.shape(), DType::F32, &device());
        Ok(Self {
            weight: Var::from_tensor(&on_device(&first_values.to_dtype(dtype)?))?,
            // The weight differs from these zeros, and so leads.
            master: (dtype != DType::F32).then(zeros).transpose()?,
            moments: [zeros()?, zeros()?],
        })
    }

    pub fn with<'a>(&'a self, gradient: &'a Tensor, is_decayed: bool) -> AdamWParameter<'a> {
        let Self { weight, master, moments } = self;
        AdamWParameter {
            weight,
            master: master.as_ref(),
            moments: moments.each_ref(),
            gradient,
            is_decayed,
        }
    }
}

/// More than one launch's table, of every type, with an empty one and some of several blocks.
fn sizes_and_types() -> Vec<(usize, DType)> {
    let types = [DType::BF16, DType::F32, DType::BF16, DType::F16, DType::BF16];
    let sizes = (0..100).chain([8192, 20_001, 16_384]);
    sizes.zip(types.into_iter().cycle()).collect()
}

fn gradient(size: usize, step: u64) -> Tensor {
    numbers(&[size], 1000 * step + size as u64)
}

/// Each tensor's weights after the steps, and the last norm.
fn by_formula() -> (Vec<Vec<f64>>, f64) {
    let ParamsAdamW { lr, beta1, beta2, eps, weight_decay } = PARAMS;
    let sizes = sizes_and_types().into_iter().map(|(size, _)| size);
    let norm_at = |step| {
        let all = sizes.clone().flat_map(|size| flat(&gradient(size, step)));
        all.map(|number| number * number).sum::<f64>().sqrt()
    };
    let norms: Vec<_> = (1..=STEPS).map(norm_at).collect();
    let trained = |size: usize| {
        let mut weights = flat(&numbers(&[size], 0));
        let mut firsts = vec![0.0; size];
        let mut seconds = vec![0.0; size];
        let decay = if size.is_multiple_of(2) { weight_decay } else { 0.0 };
        for (step, norm) in (1..).zip(&norms) {
            for (at, number) in flat(&gradient(size, step)).into_iter().enumerate() {
                let clipped = number * (MAX_NORM / (norm + 1e-6)).min(1.0);
                firsts[at] = beta1 * firsts[at] + (1.0 - beta1) * clipped;
                seconds[at] = beta2 * seconds[at] + (1.0 - beta2) * clipped * clipped;
                let first = firsts[at] / (1.0 - beta1.powi(step as i32));
                let second = seconds[at] / (1.0 - beta2.powi(step as i32));
                weights[at] -= lr * (decay * weights[at] + first / (second.sqrt() + eps));
            }
        }
        weights
    };
    (sizes.clone().map(trained).collect(), norms[norms.len() - 1])
}

fn by_us() -> Result<(Vec<Trained>, f64)> {
    let mut all = Vec::new();
    for (size, dtype) in sizes_and_types() {
        all.push(Trained::new(&numbers(&[size], 0), dtype)?);
    }
    let mut norm = 0.0;
    for step in 1..=STEPS {
        let mut gradients = Vec::new();
        for (size, dtype) in sizes_and_types() {
            // Averaged gradients come in `f32`, and start anywhere in a longer tensor.
            let dtype = if size % 7 == 3 { DType::F32 } else { dtype };
            let longer = gradient(size, step).pad_with_zeros(0, size % 3, 0)?.to_dtype(dtype)?;
            gradients.push(on_device(&longer).narrow(0, size % 3, size)?);
        }
        let parameters = all.iter().zip(&gradients);
        let parameters = parameters
            .map(|(one, gradient)| one.with(gradient, gradient.elem_count().is_multiple_of(2)));
        norm = flat(&adamw_step(&Vec::from_iter(parameters), Some(MAX_NORM), &PARAMS, step)?)[0];
    }
    Ok((all, norm))
}

#[test]
fn clipped_steps_on_many_tensors_equal_the_formula() -> Result<()> {
    let (expected, expected_norm) = by_formula();
    assert!(expected_norm > MAX_NORM);
    for (found, norm) in [by_us()?, on_plain_path(by_us)?] {
        assert!((norm / expected_norm - 1.0).abs() < 1e-6);
        for (found, expected) in found.iter().zip(&expected) {
            let wide = found.master.as_ref().unwrap_or(&found.weight);
            for (found, expected) in flat(wide).into_iter().zip(expected) {
                assert!((found - expected).abs() < 1e-5, "{found} for {expected}");
            }
            let rounded =
                wide.to_device(&candle_core::Device::Cpu)?.to_dtype(found.weight.dtype())?;
            assert_eq!(flat(&found.weight), flat(&rounded));
        }
    }
    Ok(())
}
