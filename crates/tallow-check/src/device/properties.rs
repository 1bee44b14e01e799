//! What a device is and what it can do.

use anyhow::{Result, bail};
use candle_core::{DType, Device, DeviceLocation, Tensor};

use crate::session::Session;
use crate::skip::Skip;

/// Skips the running check, for this reason, on the emulator.
pub(super) fn unless_emulated(session: &Session<'_>, reason: &str) -> Result<()> {
    if session.report.emulated {
        bail!(Skip(format!("the device is an emulator, which {reason}")));
    }
    Ok(())
}

/// Whether it multiplies in `bf16`. Cards before Ampere do not, and a CPU only widens it.
pub(crate) fn has_bf16(device: &Device) -> bool {
    match tallow_cuda::gpu(device) {
        Ok(Some(gpu)) => gpu.compute_capability() >= (8, 0),
        _ => !device.is_cpu() && square_in_bf16(device).is_ok(),
    }
}

fn square_in_bf16(device: &Device) -> candle_core::Result<Tensor> {
    let ones = Tensor::new(&[[1f32; 8]; 8], device)?.to_dtype(DType::BF16)?;
    ones.matmul(&ones)?.ne(&ones)
}

pub(super) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

pub(super) fn cuda_ordinal(device: &Device) -> Option<usize> {
    match device.location() {
        DeviceLocation::Cuda { gpu_id } => Some(gpu_id),
        _ => None,
    }
}

/// Such as `NVIDIA H100 at 0000:3b:00.0`. nvidia-smi takes that address after `-i`.
pub(super) fn card_name(card: &tallow_telemetry::Device) -> String {
    let name = card.name.as_deref().unwrap_or("a GPU");
    card.pci_address.as_ref().map_or(name.into(), |address| format!("{name} at {address}"))
}
