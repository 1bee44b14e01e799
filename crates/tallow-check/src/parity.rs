//! The check `parity`: the device computes the loss and the gradients that the CPU does.

use anyhow::{Context, Result, ensure};
use candle_core::Device;

use crate::session::{Session, Skip};
use crate::training::{Batch, Task, Trainer, first_batches};

/// Of the length of a difference, as a share of the length of the CPU's tensor. Sums in another
/// order differ by about 1e-6 in `f32`.
pub(crate) const TOLERANCE: f64 = 1e-3;
/// A gradient below this share of the largest is mostly rounding, and is measured against that.
const FLOOR: f64 = 1e-3;

/// A result, such as the loss, then the gradients.
pub(crate) type Tensors = Vec<(String, Vec<f32>)>;

pub(crate) fn verify<T: Task>(session: &Session<'_>, task: &T) -> Result<String> {
    if session.device.is_cpu() {
        return Err(
            Skip("the device is the CPU, so there is nothing to compare it with".into()).into()
        );
    }
    let batch = first_batches(&task.data().train, 1)?.pop().context("there is no batch")?;
    compare(&compute(task, &batch, &Device::Cpu)?, &compute(task, &batch, &session.device)?)
}

pub(crate) fn compute<T: Task>(task: &T, batch: &Batch<T>, device: &Device) -> Result<Tensors> {
    let trainer = Trainer::new(task, device)?;
    let (loss, gradients) = trainer.gradients(batch)?;
    let mut tensors = vec![("the loss".into(), vec![loss.mean.to_scalar()?])];
    for (name, var) in trainer.parameters.named() {
        let gradient =
            gradients.get(&var).with_context(|| format!("no gradient reaches {name}"))?;
        tensors.push((format!("the gradient of {name}"), gradient.flatten_all()?.to_vec1()?));
    }
    Ok(tensors)
}

pub(crate) fn compare(on_cpu: &Tensors, on_device: &Tensors) -> Result<String> {
    Ok(format!(
        "the loss and {} gradients are within {:.1e} of the CPU's (tolerance {TOLERANCE:.0e})",
        on_cpu.len() - 1,
        largest_error(on_cpu, on_device)?
    ))
}

/// Fails if it is past the tolerance.
pub(crate) fn largest_error(on_cpu: &Tensors, on_device: &Tensors) -> Result<f64> {
    let floor = FLOOR
        * on_cpu[1..].iter().map(|(_, values)| length(values.iter().copied())).fold(0.0, f64::max);
    let mut worst = 0.0;
    for ((name, expected), (_, found)) in on_cpu.iter().zip(on_device) {
        let scale = length(expected.iter().copied()).max(floor).max(f64::MIN_POSITIVE);
        let error = length(expected.iter().zip(found).map(|(a, b)| a - b)) / scale;
        ensure!(
            error <= TOLERANCE,
            "{name} is {error:.1e} off the CPU's, past the tolerance of {TOLERANCE:.0e}"
        );
        worst = error.max(worst);
    }
    Ok(worst)
}

fn length(values: impl Iterator<Item = f32>) -> f64 {
    values.map(|value| f64::from(value).powi(2)).sum::<f64>().sqrt()
}
