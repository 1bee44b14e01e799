//! The check `parity`: the device computes the loss and the gradients that the CPU does.

use anyhow::{Context, Result, bail};
use candle_core::{DType, Device};

use crate::device::has_bf16;
use crate::session::Session;
use crate::skip::Skip;
use crate::tolerance::{Tensors, Tolerance};
use crate::training::{Task, Trainer, first_batches, numbers};

pub(crate) fn verify<T: Task>(session: &Session<'_>, task: &T) -> Result<String> {
    let device = &session.device;
    if device.is_cpu() {
        bail!(Skip("the device is the CPU, so there is nothing to compare it with".into()));
    }
    let on_cpu = compute(task, DType::F32, &Device::Cpu)?;
    let mut detail = compare(&on_cpu, &compute(task, DType::F32, device)?)?;
    if has_bf16(device) {
        detail += &compare_bf16(task, &on_cpu, device).context("in bf16")?;
    }
    Ok(detail)
}

/// Runs the model on the first batch, with its initial weights.
pub(crate) fn compute<T: Task>(task: &T, dtype: DType, device: &Device) -> Result<Tensors> {
    let batch = first_batches(&task.data().train, 1, device)?.pop().context("there is no batch")?;
    let trainer = Trainer::new(task, dtype, device)?;
    let (loss, gradients) = trainer.gradients(&batch)?;
    let mut tensors = vec![("the loss".into(), numbers(&loss.mean)?)];
    for (name, var) in trainer.parameters.named() {
        let gradient =
            gradients.get(&var).with_context(|| format!("no gradient reaches {name}"))?;
        tensors.push((format!("the gradient of {name}"), numbers(gradient)?));
    }
    Ok(tensors)
}

pub(crate) fn compare(on_cpu: &Tensors, on_device: &Tensors) -> Result<String> {
    let tolerance = Tolerance::of(DType::F32);
    Ok(format!(
        "the loss and {} gradients are within {:.1e} of the CPU's (tolerance {:.0e})",
        on_cpu.len() - 1,
        tolerance.largest_error(on_cpu, on_device)?,
        tolerance.share
    ))
}

/// Compares the device's results in `bf16` with `on_cpu`, which is in `f32`.
pub(crate) fn compare_bf16<T: Task>(task: &T, on_cpu: &Tensors, device: &Device) -> Result<String> {
    let tolerance = Tolerance::of(DType::BF16);
    let error = tolerance.largest_error(on_cpu, &compute(task, DType::BF16, device)?)?;
    Ok(format!(", and in bf16 within {error:.1e} (tolerance {:.0e})", tolerance.share))
}
