//! What one card's readings say is wrong with it, and what to do. Each text follows the card's name.

use tallow_telemetry::{ClockReason, Device as Card, Health, Process};

use crate::finding::{Finding, counted};

const RESET: &str = "reset it (`nvidia-smi --gpu-reset -i ADDRESS`) or reboot";
/// Sound cards have a few corrected errors and repeated packets.
const MANY_ERRORS: u64 = 100;
/// NVIDIA replaces a card with this many retired pages, since its table holds only 64.
const MOST_RETIRED_PAGES: u64 = 60;
/// Xids that a program causes, or that the card has contained.
const MILD_XIDS: &[u64] = &[13, 31, 43, 45, 63, 68, 92, 94, 109];

/// Each slowdown, whether it is fatal, and its text. Only the first that applies is reported, since
/// a card raises the last one together with the more specific ones.
const SLOWDOWNS: &[(ClockReason, bool, &str)] = &[
    (
        ClockReason::HardwareThermal,
        true,
        "is so hot that its clocks are at least halved; check its fans and airflow",
    ),
    (
        ClockReason::PowerBrake,
        true,
        "is held back by the power brake; check the power supplies and its cables",
    ),
    (ClockReason::SoftwareThermal, false, "is slowed down for heat; check its fans and airflow"),
    (
        ClockReason::HardwareSlowdown,
        false,
        "is in a hardware slowdown; check its cooling and its power",
    ),
];

/// The readings of one card.
pub(super) struct Readings<'a> {
    /// The card as it was before the check opened a device.
    pub(super) before: &'a Card,
    pub(super) under_load: Vec<&'a Card>,
    pub(super) now: &'a Card,
}

pub(super) fn of(readings: &Readings<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some(problem) = &readings.now.problem {
        findings.push(fatal(format!(
            "does not answer ({problem}); reboot, and look for an Xid in `dmesg`"
        )));
    }
    let moments = [&readings.under_load[..], &[readings.now]].concat();
    let healths: Vec<_> = moments.iter().filter_map(|card| card.health.as_ref()).collect();
    if let Some(latest) = healths.last() {
        findings.extend(memory(latest).into_iter().flatten());
        findings.extend(xids(latest));
        findings.extend(slowdown(&healths));
        findings.extend(narrow_link(&moments));
        findings.extend(link_errors(latest).into_iter().flatten());
    }
    findings.extend(other_processes(readings.before));
    findings
}

fn fatal(text: String) -> Finding {
    Finding::fatal_if(true, text)
}

fn at_least(least: u64, count: Option<u64>) -> Option<u64> {
    count.filter(|&count| count >= least)
}

fn memory(health: &Health) -> [Option<Finding>; 7] {
    let holds = |flag: Option<bool>| flag == Some(true);
    [
        at_least(1, health.ecc_uncorrected_errors).map(|count| {
            let errors = counted(count, "uncorrected ECC error");
            fatal(format!("has had {errors} since its last reset; {RESET}, and replace it if they return"))
        }),
        at_least(MANY_ERRORS, health.ecc_corrected_errors).map(|count| {
            Finding::warning(format!("has had {count} corrected ECC errors since its last reset; have its memory tested"))
        }),
        holds(health.page_retirement_pending)
            .then(|| fatal(format!("still uses a bad page of memory that waits to be retired; {RESET}"))),
        holds(health.row_remap_pending)
            .then(|| fatal(format!("still uses a bad row of memory that waits to be remapped; {RESET}"))),
        holds(health.row_remap_failed).then(|| fatal("has failed to remap a bad row of memory; replace it".into())),
        at_least(MOST_RETIRED_PAGES, health.retired_pages)
            .map(|count| fatal(format!("has retired {count} pages of memory, nearly all that it can; replace it"))),
        at_least(1, health.remapped_rows_uncorrected).map(|count| {
            let rows = counted(count, "row");
            Finding::warning(format!("has remapped {rows} of memory after uncorrected errors; replace it if that number grows"))
        }),
    ]
}

fn xids(health: &Health) -> impl Iterator<Item = Finding> {
    health.xids.iter().flatten().map(|(xid, &count)| {
        let raised = format!("raised Xid {xid} during the check ({})", counted(count, "time"));
        if MILD_XIDS.contains(xid) {
            Finding::warning(format!(
                "{raised}, a program's fault or an error that it contained; see `dmesg`"
            ))
        } else {
            fatal(format!("{raised}; see `dmesg`, and {RESET}"))
        }
    })
}

fn slowdown(moments: &[&Health]) -> Option<Finding> {
    let seen: Vec<_> =
        moments.iter().flat_map(|health| health.clock_reasons.iter().flatten()).collect();
    let &(_, is_fatal, text) = SLOWDOWNS.iter().find(|(reason, ..)| seen.contains(&reason))?;
    Some(Finding::fatal_if(is_fatal, text.into()))
}

/// An idle card may narrow its link, so only a busy one's counts.
fn narrow_link(moments: &[&Card]) -> Option<Finding> {
    let busy = moments.iter().filter(|card| card.utilization_percent != Some(0.0));
    let busy = busy.filter_map(|card| card.health.as_ref());
    let used = busy.clone().filter_map(|health| health.pcie_link_width).max()?;
    let possible = busy.filter_map(|health| health.pcie_max_link_width).max()?;
    let text =
        format!("uses {used} of {possible} PCIe lanes; reseat it, or move it to a wider slot");
    (used < possible).then(|| Finding::warning(text))
}

fn link_errors(health: &Health) -> [Option<Finding>; 3] {
    let nvlink = format!("{RESET}, and have its links checked if that returns");
    [
        at_least(MANY_ERRORS, health.pcie_replays).map(|count| {
            format!(
                "has had {count} PCIe replays since its last reset; reseat it, and check its riser"
            )
        }),
        at_least(MANY_ERRORS, health.nvlink_crc_errors.max(health.nvlink_replays))
            .map(|count| format!("has had {count} NVLink errors since its last reset; {nvlink}")),
        at_least(1, health.nvlink_recoveries).map(|count| {
            format!("has had to recover an NVLink ({}); {nvlink}", counted(count, "time"))
        }),
    ]
    .map(|text| text.map(Finding::warning))
}

fn other_processes(card: &Card) -> Option<Finding> {
    let holders = match card.processes.as_deref() {
        None | Some([]) => {
            format!("a process that cannot be seen from here, with {}", unexplained_memory(card)?)
        }
        Some(processes) => Vec::from_iter(processes.iter().map(describe)).join(", "),
    };
    Some(Finding::warning(format!(
        "is already in use by {holders}; end that, or take another card"
    )))
}

/// The memory in use, if it is more than a desktop would take. That is the only sign of a process
/// in another container, since NVML does not list those.
fn unexplained_memory(card: &Card) -> Option<String> {
    let least = (card.memory_total_bytes? / 10).max(2 << 30);
    at_least(least, card.memory_used_bytes).map(gibibytes)
}

fn describe(Process { pid, name, memory_used_bytes, .. }: &Process) -> String {
    let name = name.as_ref().map_or(String::new(), |name| format!(" ({name})"));
    let held =
        memory_used_bytes.map_or(String::new(), |bytes| format!(" with {}", gibibytes(bytes)));
    format!("process {pid}{name}{held}")
}

fn gibibytes(bytes: u64) -> String {
    format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30))
}
