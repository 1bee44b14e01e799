//! How close a device's results must lie to the CPU's, in each type of number.

use anyhow::{Result, ensure};
use candle_core::DType;

/// A result, such as the loss, then the gradients.
pub(crate) type Tensors = Vec<(String, Vec<f32>)>;

pub(crate) struct Tolerance {
    /// The largest norm allowed for a difference, as a share of the norm of the CPU's tensor.
    pub(crate) share: f64,
    /// A gradient below this share of the largest one is mostly rounding, so its error is measured
    /// against this floor instead of its own norm.
    floor: f64,
}

impl Tolerance {
    /// Sums in another order differ by about 1e-6 in `f32`. `bf16` rounds each value by up to 4e-3,
    /// and a gradient has been through dozens of those roundings.
    pub(crate) fn of(dtype: DType) -> Self {
        match dtype {
            DType::F32 => Self { share: 1e-3, floor: 1e-3 },
            _ => Self { share: 5e-2, floor: 1e-2 },
        }
    }

    /// Fails if it is past the tolerance.
    pub(crate) fn largest_error(&self, on_cpu: &Tensors, on_device: &Tensors) -> Result<f64> {
        let gradients = on_cpu[1..].iter().map(|(_, values)| norm(values.iter().copied()));
        let floor = self.floor * gradients.fold(0.0, f64::max);
        let mut worst = 0.0;
        for ((name, expected), (_, found)) in on_cpu.iter().zip(on_device) {
            let scale = norm(expected.iter().copied()).max(floor).max(f64::MIN_POSITIVE);
            let error = norm(expected.iter().zip(found).map(|(a, b)| a - b)) / scale;
            ensure!(
                error <= self.share,
                "{name} is {error:.1e} off the CPU's, past the tolerance of {:.0e}",
                self.share
            );
            worst = error.max(worst);
        }
        Ok(worst)
    }
}

fn norm(values: impl Iterator<Item = f32>) -> f64 {
    values.map(|value| f64::from(value).powi(2)).sum::<f64>().sqrt()
}
