//! AMD cards, from the files of the `amdgpu` and `radeon` drivers.

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use super::drm::{self, Card, percent};
use crate::files::{count, text};
use crate::probe::{Found, Outcome, Probe, Role, patch};
use crate::{Device, DeviceType, TelemetryConfig};

pub(super) fn find(config: &TelemetryConfig) -> Result<Found, String> {
    let mut found = Found::default();
    for (mut card, identity) in drm::cards(&config.root, DeviceType::Rocm, 0x1002, "AMD") {
        let devices = found.add(identity);
        let label = card.label.clone();
        let folder = card.device.clone();
        if folder.join("pcie_bw").exists() {
            // The driver counts for a second while the file is read.
            let role = Role::Extra(Duration::from_secs(1));
            let name = format!("{label}, PCIe");
            found.probes.push(Probe::new(role, devices.clone(), name, move || read_pcie(&folder)));
        }
        found.probes.push(Probe::new(Role::Main, devices, label, move || read(&mut card)));
    }
    Ok(found)
}

/// `None` where the kernel does not say. A sleeping card's sensors fail, or on older kernels wake it.
fn is_asleep(device: &Path) -> Option<bool> {
    text(device.join("power/runtime_status")).map(|status| status.starts_with("suspend"))
}

fn read(card: &mut Card) -> Outcome {
    card.refresh()?;
    let memory = read_memory(&card.device);
    let asleep = is_asleep(&card.device);
    if asleep == Some(true) {
        return patch(move |device| {
            memory(device);
            device.asleep = asleep;
        });
    }
    let busy = count(card.device.join("gpu_busy_percent"));
    if busy.is_none() && is_resetting(&card.device) {
        return Err("the driver is busy, as it is during a reset".into());
    }
    let sensors = &card.sensors;
    let power = sensors.watts("power1_average").or_else(|| sensors.watts("power1_input"));
    let limit = sensors.watts("power1_cap").filter(|&watts| watts > 0.0);
    let temperature = sensors.celsius(&["edge", "junction"]);
    let fan = sensors.count("pwm1").and_then(|level| percent(level, 255));
    let graphics_mhz = sensors.count("freq1_input").map(|hertz| hertz / 1_000_000);
    let memory_mhz = sensors.count("freq2_input").map(|hertz| hertz / 1_000_000);
    patch(move |device| {
        memory(device);
        device.asleep = asleep;
        device.utilization_percent = busy.map(|percent| percent as f64);
        device.power_watts = power;
        device.power_limit_watts = limit;
        device.temperature_celsius = temperature;
        device.fan_speed_percent = fan;
        device.clock_graphics_mhz = graphics_mhz;
        device.clock_memory_mhz = memory_mhz;
    })
}

/// A sleeping card refuses in the same way, so the card must be awake before and after.
fn is_resetting(device: &Path) -> bool {
    let is_awake =
        || text(device.join("power/runtime_status")).is_some_and(|status| status == "active");
    let refuses = || {
        let read = std::fs::read(device.join("gpu_busy_percent"));
        read.is_err_and(|cause| cause.kind() == ErrorKind::ResourceBusy)
    };
    is_awake() && refuses() && is_awake()
}

/// The driver keeps these counts itself, so they wake no card.
fn read_memory(folder: &Path) -> impl Fn(&mut Device) + use<> {
    let bytes = |name| count(folder.join(name));
    let used = bytes("mem_info_vram_used");
    let total = bytes("mem_info_vram_total");
    let shared_used = bytes("mem_info_gtt_used");
    let shared_total = bytes("mem_info_gtt_total");
    move |device| {
        device.memory_used_bytes = used;
        device.memory_total_bytes = total;
        device.shared_memory_used_bytes = shared_used;
        device.shared_memory_total_bytes = shared_total;
    }
}

/// The file holds packets received, packets sent, and the largest payload, so the rates are upper
/// bounds.
fn read_pcie(device: &Path) -> Outcome {
    if is_asleep(device) == Some(true) {
        return patch(|_| {});
    }
    let line = text(device.join("pcie_bw")).unwrap_or_default();
    let number = |index| line.split_whitespace().nth(index)?.parse::<u64>().ok();
    let bytes_of = |packets: Option<u64>| packets?.checked_mul(number(2)?);
    let received = bytes_of(number(0));
    let sent = bytes_of(number(1));
    patch(move |device| {
        device.pcie_rx_bytes_per_second = received;
        device.pcie_tx_bytes_per_second = sent;
    })
}
