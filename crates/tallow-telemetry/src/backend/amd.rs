//! AMD cards, from the files of the `amdgpu` and `radeon` drivers.

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use super::drm::{self, Card, percent};
use crate::files::{count, text};
use crate::probe::{Found, Outcome, Probe, Role, patch};
use crate::{DeviceType, TelemetryConfig};

pub(super) fn find(config: &TelemetryConfig) -> Result<Found, String> {
    let mut found = Found::default();
    for (mut card, identity) in drm::cards(&config.root, DeviceType::Rocm, 0x1002, "AMD") {
        let (devices, label, traffic) =
            (found.add(identity), card.label.clone(), card.device.join("pcie_bw"));
        if traffic.exists() {
            // The driver counts for a second while the file is read.
            let (role, name) = (Role::Extra(Duration::from_secs(1)), format!("{label}, PCIe"));
            found.probes.push(Probe::new(role, devices.clone(), name, move || read_pcie(&traffic)));
        }
        found.probes.push(Probe::new(Role::Main, devices, label, move || read(&mut card)));
    }
    Ok(found)
}

fn read(card: &mut Card) -> Outcome {
    card.refresh()?;
    let sensors = &card.sensors;
    let [busy, used, total] = ["gpu_busy_percent", "mem_info_vram_used", "mem_info_vram_total"]
        .map(|name| count(card.device.join(name)));
    // That is the answer during a reset. A card that sleeps gives another, and is well.
    let is_resetting = || {
        std::fs::read(card.device.join("gpu_busy_percent"))
            .is_err_and(|cause| cause.kind() == ErrorKind::ResourceBusy)
    };
    if busy.is_none() && is_resetting() {
        return Err("the driver is busy, as it is during a reset".into());
    }
    let power = sensors.watts("power1_average").or_else(|| sensors.watts("power1_input"));
    let limit = sensors.watts("power1_cap").filter(|&watts| watts > 0.0);
    let temperature = sensors.celsius(&["edge", "junction"]);
    let fan = sensors.count("pwm1").and_then(|level| percent(level, 255));
    let clocks = ["freq1_input", "freq2_input"].map(|name| Some(sensors.count(name)? / 1_000_000));
    patch(move |device| {
        device.utilization_percent = busy.map(|percent| percent as f64);
        (device.memory_used_bytes, device.memory_total_bytes) = (used, total);
        (device.power_watts, device.power_limit_watts) = (power, limit);
        (device.temperature_celsius, device.fan_speed_percent) = (temperature, fan);
        [device.clock_graphics_mhz, device.clock_memory_mhz] = clocks;
    })
}

/// The file holds packets received, packets sent, and the largest payload: so an upper bound.
fn read_pcie(path: &Path) -> Outcome {
    let line = text(path).unwrap_or_default();
    let number = |place| line.split_whitespace().nth(place)?.parse::<u64>().ok();
    let rates = [0, 1].map(|place| number(place)?.checked_mul(number(2)?));
    patch(move |device| [device.pcie_rx_bytes_per_second, device.pcie_tx_bytes_per_second] = rates)
}
