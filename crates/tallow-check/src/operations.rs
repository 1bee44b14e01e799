//! The check `operations`: each of `tallow-ops` gives on the device what its fused form does on the CPU.

use anyhow::{Context, Result};
use candle_core::{DType, Device, Module, Tensor};
use candle_nn::Init;
use tallow_ops::{
    Attention, Embedding, LayerNorm, Linear, RmsNorm, Rotary, cross_entropies, gelu, gelu_erf,
    on_plain_path, recompute, silu, softmax, swiglu,
};
use tallow_train::{FusedAdamW, Parameters, Schedule};

use crate::parity::{TOLERANCE, Tensors, largest_error};

const LENGTH: usize = 19;
const HEAD_WIDTH: usize = 6;
const WIDTH: usize = 4 * HEAD_WIDTH;
const TOKENS: &[usize] = &[2, LENGTH, WIDTH];

struct Case {
    name: &'static str,
    /// Of its inputs, which are random.
    shapes: &'static [&'static [usize]],
    run: fn(&[Tensor]) -> candle_core::Result<Tensor>,
}

const CASES: &[Case] = &[
    Case { name: "GELU", shapes: &[TOKENS], run: |x| gelu(&x[0])? + gelu_erf(&x[0])? },
    Case { name: "SiLU", shapes: &[TOKENS], run: |x| silu(&x[0]) },
    Case { name: "SwiGLU", shapes: &[TOKENS, TOKENS], run: |x| swiglu(&x[0], &x[1]) },
    Case { name: "softmax", shapes: &[TOKENS], run: |x| softmax(&x[0]) },
    Case {
        name: "RMS norm",
        shapes: &[TOKENS, &[WIDTH]],
        run: |x| RmsNorm::from_weight(x[1].clone(), 1e-5).forward(&x[0]),
    },
    Case {
        name: "layer norm",
        shapes: &[TOKENS, &[WIDTH], &[WIDTH]],
        run: |x| LayerNorm::from_weights(x[1].clone(), Some(x[2].clone()), 1e-5).forward(&x[0]),
    },
    Case {
        name: "linear",
        shapes: &[TOKENS, &[7, WIDTH], &[7]],
        run: |x| linear(x).forward(&x[0]),
    },
    Case {
        name: "embedding",
        shapes: &[&[7, WIDTH]],
        run: |x| Embedding::from_weight(x[0].clone()).forward(&ids(&x[0], |at| at % 7)?),
    },
    Case { name: "cross-entropy", shapes: &[TOKENS], run: masked_losses },
    Case {
        name: "rotary positions",
        shapes: &[TOKENS],
        run: |x| rotary(&x[0])?.forward(&x[0], Some(&ids(&x[0], |at| at % 11)?)),
    },
    Case { name: "attention", shapes: &[TOKENS], run: attention },
    Case { name: "recomputation", shapes: &[TOKENS, &[7, WIDTH], &[7]], run: recomputed },
];

/// On the CPU, the path that other devices take stands in for the device.
pub(crate) fn verify(device: &Device) -> Result<String> {
    let mut worst = 0f64;
    for case in CASES {
        worst = worst.max(error_of(case, device)?);
    }
    let compared = if device.is_cpu() { "their plain forms'" } else { "the CPU's" };
    Ok(format!(
        "{} operations, their gradients and an AdamW step are within {worst:.1e} of {compared} (tolerance {TOLERANCE:.0e})",
        CASES.len()
    ))
}

fn error_of(case: &Case, device: &Device) -> Result<f64> {
    let error = || {
        let fused = compute(case, &Device::Cpu)?;
        largest_error(&fused, &on_plain_path(|| compute(case, device))?)
    };
    error().context(case.name)
}

/// The result, each input's gradient, and each input after a step.
fn compute(case: &Case, device: &Device) -> Result<Tensors> {
    const NORMAL: Init = Init::Randn { mean: 0.0, stdev: 1.0 };
    let parameters = Parameters::new(0);
    let builder = parameters.builder(DType::F32, device);
    let input = |(place, &shape)| builder.get_with_hints(shape, &format!("input {place}"), NORMAL);
    let inputs = case.shapes.iter().enumerate().map(input).collect::<Result<Vec<_>, _>>()?;
    let result = (case.run)(&inputs)?;
    let gradients = result.sqr()?.sum_all()?.backward()?;
    // With the default eps, a gradient that is mostly rounding would still make a whole step.
    FusedAdamW::new(&parameters, Schedule::constant(0.1))?.with_eps(0.1).step(&gradients)?;

    let numbers = |tensor: &Tensor| tensor.flatten_all()?.to_vec1();
    let mut tensors = vec![("the result".into(), numbers(&result)?)];
    for (name, var) in parameters.named() {
        let gradient = gradients.get(&var).context("a gradient is missing")?;
        tensors.push((format!("the gradient of {name}"), numbers(gradient)?));
        tensors.push((format!("{name} after a step"), numbers(&var)?));
    }
    Ok(tensors)
}

/// (2, [`LENGTH`]), on the device of `beside`.
fn ids(beside: &Tensor, id_at: fn(u32) -> u32) -> candle_core::Result<Tensor> {
    Tensor::from_iter((0..2 * LENGTH as u32).map(id_at), beside.device())?.reshape((2, LENGTH))
}

fn linear(x: &[Tensor]) -> Linear {
    Linear::from_weights(x[1].clone(), Some(x[2].clone()))
}

fn rotary(beside: &Tensor) -> candle_core::Result<Rotary> {
    Rotary::new(HEAD_WIDTH, LENGTH, 100.0, beside.device())
}

fn masked_losses(x: &[Tensor]) -> candle_core::Result<Tensor> {
    let mask = ids(&x[0], |at| at % 3)?;
    cross_entropies(&x[0], &ids(&x[0], |at| at % 7)?, Some(&mask))
}

fn attention(x: &[Tensor]) -> candle_core::Result<Tensor> {
    let attention = Attention::new(2).with_kv_heads(1).causal().with_rotary(rotary(&x[0])?);
    attention.with_segments(&ids(&x[0], |at| at / 8)?).forward_packed(&x[0])
}

fn recomputed(x: &[Tensor]) -> candle_core::Result<Tensor> {
    let layer = linear(x);
    recompute(&x[0], move |x| layer.forward(x))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;

    #[test]
    fn an_operation_that_differs_on_the_device_is_named() {
        static HAS_RUN: AtomicBool = AtomicBool::new(false);
        let run = |x: &[Tensor]| {
            if HAS_RUN.swap(true, Ordering::Relaxed) { gelu(&x[0]) } else { silu(&x[0]) }
        };
        let error = error_of(&Case { name: "planted", shapes: &[TOKENS], run }, &Device::Cpu);
        assert!(format!("{:#}", error.unwrap_err()).starts_with("planted: the result is"));
        assert!(verify(&Device::Cpu).unwrap().starts_with("12 operations"));
    }
}
