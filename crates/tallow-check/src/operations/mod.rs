//! The check `operations`: each of `tallow-ops` gives on the device what it does on the CPU.

mod cases;

use anyhow::{Context, Result};
use candle_core::{DType, Device, Tensor};
use candle_nn::Init;
use tallow_ops::{Attention, backward, on_plain_path};
use tallow_train::{FusedAdamW, Parameters, Schedule};

use self::cases::{CASES, Case, FLASH_HEAD_WIDTHS};
use crate::device::has_bf16;
use crate::tolerance::{Tensors, Tolerance};
use crate::training::numbers;

/// On CUDA it runs Tallow's kernels. On the CPU, the plain path stands in for the device.
pub(crate) fn verify(device: &Device) -> Result<String> {
    let compared = if device.is_cpu() { "their plain forms'" } else { "the CPU's" };
    let mut detail = format!(
        "{} operations, their gradients and an AdamW step are within {:.1e} of {compared} (tolerance {:.0e})",
        CASES.len(),
        largest_error(DType::F32, device)?,
        Tolerance::of(DType::F32).share
    );
    if has_bf16(device) {
        detail += &format!(
            ", and in bf16 within {:.1e} (tolerance {:.0e})",
            largest_error(DType::BF16, device).context("in bf16")?,
            Tolerance::of(DType::BF16).share
        );
    }
    if !device.is_cpu() {
        detail += &format!("; {}", attention_paths(device));
    }
    Ok(detail)
}

fn attention_paths(device: &Device) -> String {
    let mut flash = Vec::new();
    let mut plain = Vec::new();
    for dtype in [DType::F32, DType::BF16, DType::F16] {
        if FLASH_HEAD_WIDTHS.iter().all(|&width| Attention::has_kernels(device, dtype, width)) {
            flash.push(dtype.as_str());
        } else {
            plain.push(dtype.as_str());
        }
    }
    if flash.is_empty() {
        return "attention takes the plain path in every type".into();
    }
    let [narrow, middle, wide] = FLASH_HEAD_WIDTHS;
    format!(
        "attention takes the flash kernels in {} with heads of {narrow}, {middle} or {wide}, and the plain path in {} and with other heads",
        flash.join(" and "),
        plain.join(" and ")
    )
}

fn largest_error(dtype: DType, device: &Device) -> Result<f64> {
    let mut worst = 0f64;
    for case in CASES {
        worst = worst.max(error_of(case, dtype, device)?);
    }
    Ok(worst)
}

fn error_of(case: &Case, dtype: DType, device: &Device) -> Result<f64> {
    let on_cpu = compute(case, dtype, &Device::Cpu).context(case.name)?;
    let on_device = if device.is_cpu() {
        on_plain_path(|| compute(case, dtype, device)).context(case.name)?
    } else {
        compute(case, dtype, device).context(case.name)?
    };
    Tolerance::of(dtype).largest_error(&on_cpu, &on_device).context(case.name)
}

/// The result, each input's gradient, each input after a step, and the gradients' joint norm.
fn compute(case: &Case, dtype: DType, device: &Device) -> Result<Tensors> {
    const NORMAL: Init = Init::Randn { mean: 0.0, stdev: 1.0 };

    let parameters = Parameters::new(0);
    let builder = parameters.builder(dtype, device);
    let mut inputs: Vec<Tensor> = Vec::new();
    for (number, &shape) in case.shapes.iter().enumerate() {
        inputs.push(builder.get_with_hints(shape, &format!("input {number}"), NORMAL)?);
    }
    let result = (case.run)(&inputs)?;
    let gradients = backward(&result.to_dtype(DType::F32)?.sqr()?.sum_all()?)?;
    // With the default eps, a gradient that is mostly rounding would still make a whole step.
    let mut optimizer = FusedAdamW::new(&parameters, Schedule::constant(0.1))?.with_eps(0.1);
    let norm = optimizer.step(&gradients)?;

    let mut tensors = vec![("the result".into(), numbers(&result)?)];
    for (name, var) in parameters.named() {
        let gradient = gradients.get(&var).context("a gradient is missing")?;
        tensors.push((format!("the gradient of {name}"), numbers(gradient)?));
        tensors.push((format!("{name} after a step"), numbers(&var)?));
    }
    tensors.push(("the gradients' norm".into(), numbers(&norm)?));
    Ok(tensors)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use tallow_ops::{gelu, silu};

    use super::cases::TOKENS;
    use super::*;

    #[test]
    fn an_operation_that_differs_on_the_device_fails_in_either_type() {
        static IS_ON_DEVICE: AtomicBool = AtomicBool::new(false);
        let run = |x: &[Tensor]| {
            if IS_ON_DEVICE.fetch_not(Ordering::Relaxed) { gelu(&x[0]) } else { silu(&x[0]) }
        };
        let planted = Case { name: "planted", shapes: &[TOKENS], run };
        for dtype in [DType::F32, DType::BF16] {
            let error = error_of(&planted, dtype, &Device::Cpu).unwrap_err();
            assert!(format!("{error:#}").starts_with("planted: the result is"), "{error:#}");
        }
    }

    #[test]
    fn the_plain_path_passes_in_either_type() {
        assert!(verify(&Device::Cpu).unwrap().starts_with("18 operations"));
        assert!(largest_error(DType::BF16, &Device::Cpu).unwrap() > 0.0);
    }
}
