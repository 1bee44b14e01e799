//! The readings for people.

use tallow_telemetry::{Device, Host, Snapshot};

use crate::table::{Table, printable};

pub(super) fn render(Snapshot { devices, host, backends, .. }: &Snapshot) -> String {
    let mut device_table = Table::default();
    let mut host_table = Table::default();
    for (index, device) in devices.iter().enumerate() {
        device_table.push(row(index, device));
    }
    host_table.push(host_row(host));
    let mut text = if devices.is_empty() {
        "no accelerator was found\n".into()
    } else {
        device_table.render()
    };
    text += &format!("\n{}", host_table.render());
    for backend in backends {
        if let Some(problem) = &backend.problem {
            text += &format!("{}: {}\n", backend.kind, printable(problem));
        }
    }
    text
}

fn row(index: usize, device: &Device) -> [(&'static str, String); 9] {
    let limit = device.power_limit_watts.map_or(String::new(), |limit| format!(" / {limit:.0}"));
    let asleep = (device.asleep == Some(true)).then(|| "asleep".into());
    [
        ("device", Some(index.to_string())),
        ("type", Some(device.kind.to_string())),
        ("name", device.name.clone()),
        ("busy", device.utilization_percent.map(busy).or(asleep)),
        ("memory", device_memory(device)),
        ("power", device.power_watts.map(|watts| format!("{watts:.0}{limit} W"))),
        ("temp", device.temperature_celsius.map(|celsius| format!("{celsius:.0} °C"))),
        ("fan", device.fan_speed_percent.map(|percent| format!("{percent:.0}%"))),
        ("clock", device.clock_graphics_mhz.map(|mhz| format!("{mhz} MHz"))),
    ]
    .map(or_dash)
}

fn host_row(host: &Host) -> [(&'static str, String); 4] {
    let used = host
        .memory_total_bytes
        .zip(host.memory_available_bytes)
        .map(|(total, free)| total.saturating_sub(free));
    let load = [host.load_1, host.load_5, host.load_15]
        .into_iter()
        .map(|load| Some(format!("{:.2}", load?)));
    [
        ("host", host.cpu_cores.map(|cores| format!("{cores} cores"))),
        ("busy", host.cpu_utilization_percent.map(busy)),
        ("memory", memory(used, host.memory_total_bytes)),
        ("load", load.collect::<Option<Vec<_>>>().map(|load| load.join(" "))),
    ]
    .map(or_dash)
}

fn or_dash((name, cell): (&'static str, Option<String>)) -> (&'static str, String) {
    (name, cell.unwrap_or_else(|| "-".into()))
}

fn busy(percent: f64) -> String {
    format!("{} {percent:3.0}%", bar(percent / 100.0))
}

/// Shared memory is shown where it holds more than the device's own, as on an APU.
fn device_memory(device: &Device) -> Option<String> {
    let own = memory(device.memory_used_bytes, device.memory_total_bytes)?;
    if device.shared_memory_used_bytes > device.memory_used_bytes {
        let shared = memory(device.shared_memory_used_bytes, None)?;
        return Some(format!("{own} + {shared} shared"));
    }
    Some(own)
}

fn memory(used: Option<u64>, total: Option<u64>) -> Option<String> {
    let [used, total] =
        [used, total].map(|bytes| bytes.map(|bytes| bytes as f64 / f64::from(1 << 30)));
    match (used, total) {
        (Some(used), Some(total)) => {
            Some(format!("{} {used:.1} / {total:.1} GiB", bar(used / total)))
        }
        (Some(used), None) => Some(format!("{used:.1} GiB")),
        (None, total) => total.map(|total| format!("- / {total:.1} GiB")),
    }
}

fn bar(share: f64) -> String {
    let full = ((share * 10.0).round() as usize).min(10);
    "█".repeat(full) + &"░".repeat(10 - full)
}
