//! The suite `device`, which every other needs.

mod choice;
mod collective;
mod health;
mod products;
mod properties;
mod speed;
mod symptoms;

use anyhow::{Result, ensure};
use candle_core::Device;
use tallow_telemetry::Snapshot;

pub use self::choice::DeviceChoice;
pub(crate) use self::health::first_readings;
pub(crate) use self::properties::has_bf16;
use self::properties::host_name;
use crate::operations;
use crate::session::Session;

/// The checks that follow `open`.
pub(crate) const CHECKS: &[&str] = &["operations", "speed", "collective", "health"];

/// `before` holds the readings from before any rank opened a device. Gives `None` if this rank's
/// device did not open.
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

/// NCCL would wait for ever for a rank that has no GPU. `on_cpu` has an entry for each rank, which
/// describes the rank if it is on the CPU.
fn refuse_mixed(on_cpu: &[Option<String>]) -> Result<()> {
    let described: Vec<_> = on_cpu.iter().flatten().map(String::as_str).collect();
    let is_mixed = !described.is_empty() && described.len() < on_cpu.len();
    ensure!(!is_mixed, "other ranks have GPUs, but {}", described.join("; "));
    Ok(())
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
