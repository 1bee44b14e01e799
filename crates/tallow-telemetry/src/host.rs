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
        let ticks = std::mem::replace(&mut before, now).zip(now);
        if now.is_some() && ticks.is_none() {
            return Ok(None);
        }
        let cpu_utilization_percent = ticks.and_then(|([busy, all], [busy_now, all_now])| {
            let all = all_now.checked_sub(all).filter(|&all| all > 0)?;
            Some((100.0 * busy_now.saturating_sub(busy) as f64 / all as f64).min(100.0))
        });
        let reading = Host { cpu_cores, cpu_utilization_percent, ..read(&root) };
        Ok(Some(Box::new(move |host, _| host.clone_from(&reading))))
    });
    Ok(Found { devices: Vec::new(), probes: vec![probe] })
}

fn read(root: &Path) -> Host {
    let [memory, load, uptime] = ["proc/meminfo", "proc/loadavg", "proc/uptime"]
        .map(|name| text(root.join(name)).unwrap_or_default());
    let bytes = |key| {
        field(&memory, key)?.split_whitespace().next()?.parse::<u64>().ok()?.checked_mul(1024)
    };
    let word = |text: &str, place| finite(text.split_whitespace().nth(place)?);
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

/// Busy ticks and all ticks. Guests' ticks, past the eighth number, are in the first two already.
fn cpu_ticks(root: &Path) -> Option<[u64; 2]> {
    let stat = text(root.join("proc/stat"))?;
    let ticks = field(&stat, "cpu ")?.split_whitespace().take(8).map(|word| word.parse().ok());
    let ticks: Vec<u64> = ticks.collect::<Option<_>>()?;
    let all = ticks.iter().try_fold(0u64, |sum, &ticks| sum.checked_add(ticks))?;
    Some([all - ticks.get(3..5)?.iter().sum::<u64>(), all])
}
