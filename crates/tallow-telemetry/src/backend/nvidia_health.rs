//! An NVIDIA card's error counts, limits and processes.

use std::path::Path;

use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{EccCounter, MemoryError, RetirementCause};
use nvml_wrapper::enum_wrappers::nv_link::ErrorCounter;
use nvml_wrapper::enums::device::{SampleValue, UsedGpuMemory};
use nvml_wrapper::struct_wrappers::device::ProcessInfo;
use nvml_wrapper::structs::device::FieldId;
use nvml_wrapper_sys::bindings::{NVML_NVLINK_MAX_LINKS, field_id};

use super::nvml::{Card, optional};
use crate::files::text;
use crate::probe::{Outcome, patch};
use crate::{ClockReason, Health, Process};

const CLOCK_REASONS: [(ThrottleReasons, ClockReason); 8] = [
    (ThrottleReasons::GPU_IDLE, ClockReason::Idle),
    (ThrottleReasons::APPLICATIONS_CLOCKS_SETTING, ClockReason::Setting),
    (ThrottleReasons::SW_POWER_CAP, ClockReason::PowerCap),
    (ThrottleReasons::SYNC_BOOST, ClockReason::SyncBoost),
    (ThrottleReasons::SW_THERMAL_SLOWDOWN, ClockReason::SoftwareThermal),
    (ThrottleReasons::HW_SLOWDOWN, ClockReason::HardwareSlowdown),
    (ThrottleReasons::HW_THERMAL_SLOWDOWN, ClockReason::HardwareThermal),
    (ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN, ClockReason::PowerBrake),
];

/// `proc` is the folder that names processes.
pub(super) fn read(card: &Card<'_>, proc: &Path) -> Outcome {
    let mut health = Health::empty();
    read_ecc(card, &mut health)?;
    read_retired_pages(card, &mut health)?;
    read_remapped_rows(card, &mut health)?;
    read_pcie(card, &mut health)?;
    read_nvlink(card, &mut health);
    health.clock_reasons = optional(card.current_throttle_reasons())?.map(clock_reasons);
    let processes: Option<Vec<_>> = optional(card.running_compute_processes())?
        .map(|all| all.into_iter().map(|each| process(each, proc)).collect());
    patch(move |device| {
        // Xids have a probe of their own, which outlives a card that is lost.
        let Health { xids, last_xid, .. } = device.health.take().unwrap_or_else(Health::empty);
        device.health = Some(Health { xids, last_xid, ..health.clone() });
        device.processes.clone_from(&processes);
    })
}

fn read_ecc(card: &Card<'_>, health: &mut Health) -> Result<(), String> {
    let count = |error, counter| optional(card.total_ecc_errors(error, counter));
    health.ecc_corrected_errors = count(MemoryError::Corrected, EccCounter::Volatile)?;
    health.ecc_uncorrected_errors = count(MemoryError::Uncorrected, EccCounter::Volatile)?;
    health.lifetime_ecc_corrected_errors = count(MemoryError::Corrected, EccCounter::Aggregate)?;
    health.lifetime_ecc_uncorrected_errors =
        count(MemoryError::Uncorrected, EccCounter::Aggregate)?;
    Ok(())
}

fn read_retired_pages(card: &Card<'_>, health: &mut Health) -> Result<(), String> {
    let single = optional(card.retired_pages(RetirementCause::MultipleSingleBitEccErrors))?;
    let double = optional(card.retired_pages(RetirementCause::DoubleBitEccError))?;
    health.retired_pages =
        single.zip(double).map(|(single, double)| (single.len() + double.len()) as u64);
    health.page_retirement_pending = optional(card.are_pages_pending_retired())?;
    Ok(())
}

fn read_remapped_rows(card: &Card<'_>, health: &mut Health) -> Result<(), String> {
    let fields = [
        field_id::NVML_FI_DEV_REMAPPED_COR,
        field_id::NVML_FI_DEV_REMAPPED_UNC,
        field_id::NVML_FI_DEV_REMAPPED_PENDING,
        field_id::NVML_FI_DEV_REMAPPED_FAILURE,
    ];
    let samples = optional(card.field_values_for(&fields.map(FieldId)))?.unwrap_or_default();
    let mut counts = samples.into_iter().map(|sample| match sample.ok()?.value.ok()? {
        SampleValue::U32(count) => Some(count.into()),
        SampleValue::U64(count) => Some(count),
        SampleValue::I64(count) => count.try_into().ok(),
        SampleValue::F64(_) => None,
    });
    let mut next = || counts.next().flatten();
    health.remapped_rows_corrected = next();
    health.remapped_rows_uncorrected = next();
    health.row_remap_pending = next().map(|count| count > 0);
    health.row_remap_failed = next().map(|count| count > 0);
    Ok(())
}

fn read_pcie(card: &Card<'_>, health: &mut Health) -> Result<(), String> {
    health.pcie_link_width = optional(card.current_pcie_link_width())?.map(u64::from);
    health.pcie_max_link_width = optional(card.max_pcie_link_width())?.map(u64::from);
    health.pcie_replays = optional(card.pcie_replay_counter())?.map(u64::from);
    Ok(())
}

/// A link that is down counts too: its errors may be why.
fn read_nvlink(card: &Card<'_>, health: &mut Health) {
    let links = (0..NVML_NVLINK_MAX_LINKS).map(|link| card.link_wrapper_for(link));
    let links: Vec<_> = links.filter(|link| link.is_active().is_ok()).collect();
    let total = |counters: &[ErrorCounter]| {
        let counts = counters
            .iter()
            .flat_map(|counter| links.iter().filter_map(|link| link.error_counter(*counter).ok()));
        counts.reduce(u64::saturating_add)
    };
    health.nvlink_crc_errors = total(&[ErrorCounter::DlCrcFlit, ErrorCounter::DlCrcData]);
    health.nvlink_replays = total(&[ErrorCounter::DlReplay]);
    health.nvlink_recoveries = total(&[ErrorCounter::DlRecovery]);
}

fn clock_reasons(flags: ThrottleReasons) -> Vec<ClockReason> {
    let raised = CLOCK_REASONS.iter().filter(|(flag, _)| flags.contains(*flag));
    raised.map(|&(_, reason)| reason).collect()
}

fn process(ProcessInfo { pid, used_gpu_memory, .. }: ProcessInfo, proc: &Path) -> Process {
    let memory_used_bytes = match used_gpu_memory {
        UsedGpuMemory::Used(bytes) => Some(bytes),
        UsedGpuMemory::Unavailable => None,
    };
    Process { pid, name: text(proc.join(format!("{pid}/comm"))), memory_used_bytes }
}
