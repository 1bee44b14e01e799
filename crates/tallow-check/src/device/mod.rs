//! The suite `device`, which every other needs.

mod choice;
mod collective;
mod health;
mod products;
mod speed;
mod symptoms;

use anyhow::{Result, bail, ensure};
use candle_core::{DType, Device, DeviceLocation, Tensor};
use tallow_telemetry::Snapshot;

pub use self::choice::DeviceChoice;
pub(crate) use self::health::first_readings;
use crate::operations;
use crate::session::{Session, Skip};

/// Those after `open`.
pub(crate) const CHECKS: &[&str] = &["operations", "speed", "collective", "health"];

/// `before` is from before any rank opened a device. `None` if this one did not open.
pub(crate) fn run(session: &mut Session<'_>, before: Option<Snapshot>) -> Option<()> {
    let opened = session.obtain("open", open);
    let mut under_load = Vec::new();
    if let Some(device) = &opened {
        session.report.device = choice::name(device);
        session.device = device.clone();
        session.check("operations", |session| operations::verify(&session.device));
        session.check_in_step("speed", |session| speed::measure(session, &mut under_load));
        session.check_in_step("collective", collective::verify);
    }
    // It comes last to see what the load has brought out, and may tell why a card did not open.
    session.check_in_step("health", |session| health::examine(session, before, &under_load));
    opened.map(drop)
}

fn open(session: &mut Session<'_>) -> Result<(Device, String)> {
    let (device, detail) = session.config.device.open(&session.ranks.group)?;
    let is_emulated = tallow_cuda::gpu(&device)?.is_some_and(|gpu| gpu.is_emulated());
    if session.ranks.together(|group| group.any(is_emulated))? {
        session.mark_as_emulated();
    }
    choice::try_out(&device)?;
    if cfg!(feature = "nccl") {
        let rank = session.ranks.group.shard().rank();
        let own =
            device.is_cpu().then(|| format!("rank {rank} on {} has the {detail}", host_name()));
        refuse_mixed(&session.ranks.gather(&own)?)?;
    }
    Ok((device, detail))
}

/// NCCL would wait for ever for a rank that has no GPU. Each of those is described.
fn refuse_mixed(on_cpu: &[Option<String>]) -> Result<()> {
    let described: Vec<_> = on_cpu.iter().flatten().map(String::as_str).collect();
    let is_mixed = !described.is_empty() && described.len() < on_cpu.len();
    ensure!(!is_mixed, "other ranks have GPUs, but {}", described.join("; "));
    Ok(())
}

/// Skips the running check, for this reason, on the emulator.
fn unless_emulated(session: &Session<'_>, reason: &str) -> Result<()> {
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

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

fn cuda_ordinal(device: &Device) -> Option<usize> {
    match device.location() {
        DeviceLocation::Cuda { gpu_id } => Some(gpu_id),
        _ => None,
    }
}

/// Such as `NVIDIA H100 at 0000:3b:00.0`. nvidia-smi takes that address after `-i`.
fn card_name(card: &tallow_telemetry::Device) -> String {
    let name = card.name.as_deref().unwrap_or("a GPU");
    card.pci_address.as_ref().map_or(name.into(), |address| format!("{name} at {address}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_without_a_gpu_among_others_with_one_is_named() {
        let cpu = || Some("rank 1".to_owned());
        assert!(refuse_mixed(&[None, None]).is_ok() && refuse_mixed(&[cpu(), cpu()]).is_ok());
        assert!(refuse_mixed(&[None, cpu()]).unwrap_err().to_string().ends_with("but rank 1"));
    }
}
