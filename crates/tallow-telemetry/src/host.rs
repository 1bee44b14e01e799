//! The machine itself, from `proc/`.

use std::path::Path;

use crate::files::{field, finite, text};
use crate::probe::{Found, Probe, Role};
use crate::{Host, TelemetryConfig};

pub(crate) fn find(config: &TelemetryConfig) -> Result<Found, String> {
    let root = config.root.clone();
    let mut before = None;
    let cpu_cores = text(root.join("sys/devices/system/cpu/present")).and_then(|list| cores(&list));
    let probe = Probe::new(Role::Main, 0..0, "host", move || {
        let now = cpu_ticks(&root);
        let cpu_utilization_percent = match (std::mem::replace(&mut before, now), now) {
            (Some(earlier), Some(now)) => now.busy_percent_since(earlier),
            // A rate takes two readings.
            (None, Some(_)) => return Ok(None),
            (_, None) => None,
        };
        let reading = Host { cpu_cores, cpu_utilization_percent, ..read(&root) };
        Ok(Some(Box::new(move |host, _| host.clone_from(&reading))))
    });
    Ok(Found { devices: Vec::new(), probes: vec![probe] })
}

fn read(root: &Path) -> Host {
    let memory = text(root.join("proc/meminfo")).unwrap_or_default();
    let load = text(root.join("proc/loadavg")).unwrap_or_default();
    let uptime = text(root.join("proc/uptime")).unwrap_or_default();
    let bytes = |key| {
        field(&memory, key)?.split_whitespace().next()?.parse::<u64>().ok()?.checked_mul(1024)
    };
    let word = |text: &str, index| finite(text.split_whitespace().nth(index)?);
    Host {
        memory_total_bytes: bytes("MemTotal:"),
        memory_available_bytes: bytes("MemAvailable:"),
        load_1: word(&load, 0),
        load_5: word(&load, 1),
        load_15: word(&load, 2),
        uptime_seconds: word(&uptime, 0),
        ..Host::empty()
    }
}

/// Counts a list such as `0-3,8,10-11`.
fn cores(list: &str) -> Option<u64> {
    let count = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(u64::from(last.parse::<u32>().ok()?.checked_sub(first.parse().ok()?)?) + 1)
    };
    list.split(',').map(count).sum()
}

/// The time that all cores together have spent since the machine started.
#[derive(Clone, Copy)]
struct CpuTicks {
    busy: u64,
    all: u64,
}

impl CpuTicks {
    fn busy_percent_since(self, earlier: Self) -> Option<f64> {
        let all = self.all.checked_sub(earlier.all).filter(|&all| all > 0)?;
        let busy = self.busy.saturating_sub(earlier.busy);
        Some((100.0 * busy as f64 / all as f64).min(100.0))
    }
}

/// Guests' ticks, past the eighth number, are left out since the first two numbers include them.
fn cpu_ticks(root: &Path) -> Option<CpuTicks> {
    let stat = text(root.join("proc/stat"))?;
    let ticks = field(&stat, "cpu ")?.split_whitespace().take(8).map(|word| word.parse().ok());
    let ticks: Vec<u64> = ticks.collect::<Option<_>>()?;
    let all = ticks.iter().try_fold(0u64, |sum, &ticks| sum.checked_add(ticks))?;
    let idle_or_in_io_wait: u64 = ticks.get(3..5)?.iter().sum();
    Some(CpuTicks { busy: all - idle_or_in_io_wait, all })
}
