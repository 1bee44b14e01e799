//! Intel cards, from the files of the `i915` and `xe` drivers.

use std::time::{Duration, Instant};

use super::drm::{self, Card, percent, rounded_watts};
use super::drm_clients::Clients;
use super::pci;
use crate::files::count;
use crate::probe::{Found, Outcome, Probe, Role, patch};
use crate::{DeviceType, TelemetryConfig};

/// The whole card, else the chip.
const POWER_LABELS: &[&str] = &["card", "pkg"];

pub(super) fn find(config: &TelemetryConfig) -> Result<Found, String> {
    let mut found = Found::default();
    for (mut card, mut identity) in drm::cards(&config.root, DeviceType::Oneapi, 0x8086, "Intel") {
        identity.memory_total_bytes = total_memory(&card, identity.pci_address.as_deref());
        let address = identity.pci_address.clone();
        let label = card.label.clone();
        let devices = found.add(identity);
        if let Some(address) = address {
            let mut clients = Clients::new(config.root.join("proc"), address);
            let role = Role::Extra(Duration::from_secs(2));
            let name = format!("{label}, clients");
            found.probes.push(Probe::new(role, devices.clone(), name, move || clients.read()));
        }
        let mut before = None;
        found
            .probes
            .push(Probe::new(Role::Main, devices, label, move || read(&mut card, &mut before)));
    }
    Ok(found)
}

/// Mainline drivers have no file that states the memory. There the size of the PCI window that maps
/// the memory stands in for it, which is the next power of two.
fn total_memory(card: &Card, address: Option<&str>) -> Option<u64> {
    /// A GPU in the processor, which has no memory of its own.
    const INTEGRATED: &str = "0000:00:02.0";
    /// Without resizable BAR the window has this size, whatever the memory's.
    const FIXED_WINDOW_BYTES: u64 = 256 << 20;

    let stated = count(card.device.join("tile0/physical_vram_size_bytes"))
        .or_else(|| count(card.folder.join("lmem_total_bytes")));
    let window = pci::largest_window_bytes(&card.device);
    stated.or(window.filter(|&bytes| bytes > FIXED_WINDOW_BYTES && address != Some(INTEGRATED)))
}

/// One reading of the energy counters.
#[derive(Clone)]
struct Energy {
    at: Instant,
    /// Of each counter, in the order of preference.
    microjoules: Vec<Option<u64>>,
}

fn read(card: &mut Card, before: &mut Option<Energy>) -> Outcome {
    card.refresh()?;
    let sensors = &card.sensors;
    let counters = sensors.labelled("energy", POWER_LABELS).into_iter();
    let now = Energy {
        at: Instant::now(),
        microjoules: counters.map(|sensor| sensors.count(&format!("{sensor}_input"))).collect(),
    };
    let Some(before) = before.replace(now.clone()) else { return Ok(None) };
    let power = watts(&before, &now);

    let limits = sensors.labelled("power", POWER_LABELS).into_iter();
    let limits = limits.flat_map(|sensor| [format!("{sensor}_cap"), format!("{sensor}_max")]);
    let limit = limits.filter_map(|file| sensors.watts(&file)).find(|&watts| watts > 0.0);
    let temperature = sensors.celsius(&["pkg"]);
    let fan =
        sensors.count("fan1_max").and_then(|most| percent(sensors.count("fan1_input")?, most));
    let clock = count(card.device.join("tile0/gt0/freq0/act_freq"))
        .or_else(|| count(card.folder.join("gt_act_freq_mhz")));
    patch(move |device| {
        device.power_watts = power;
        device.power_limit_watts = limit;
        device.temperature_celsius = temperature;
        device.fan_speed_percent = fan;
        device.clock_graphics_mhz = clock;
    })
}

/// From the first counter that has risen: on some cards `card` stays at 0.
fn watts(before: &Energy, after: &Energy) -> Option<f64> {
    let counters = before.microjoules.iter().zip(&after.microjoules);
    let mut changes = counters.filter_map(|(&before, &after)| after?.checked_sub(before?));
    let microjoules = changes.find(|&change| change > 0)?;
    Some(rounded_watts(microjoules as f64 / 1e6 / (after.at - before.at).as_secs_f64()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn power_comes_from_the_first_counter_that_rose() {
        let then = Instant::now();
        let power = |before: [u64; 2], after: [u64; 2]| {
            watts(
                &Energy { at: then, microjoules: before.map(Some).into() },
                &Energy {
                    at: then + Duration::from_millis(500),
                    microjoules: after.map(Some).into(),
                },
            )
        };
        assert_eq!(power([0, 0], [30_000_000, 20_000_000]), Some(60.0));
        assert_eq!(power([0, 1], [0, 20_000_001]), Some(40.0));
        assert_eq!(power([9, 9], [9, 3]), None);
    }
}
