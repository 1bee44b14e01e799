//! Cards under `sys/class/drm`, and their hwmon sensors.

use std::path::{Path, PathBuf};

use super::pci;
use crate::files::{count, field, finite, numbered, text};
use crate::{Device, DeviceType};

#[derive(Clone)]
pub(super) struct Card {
    /// `cardN`.
    pub(super) label: String,
    pub(super) folder: PathBuf,
    /// The folder of its PCI device.
    pub(super) device: PathBuf,
    pub(super) sensors: Sensors,
}

/// One vendor's cards, each with what identifies it.
pub(super) fn cards(
    root: &Path,
    kind: DeviceType,
    vendor: u16,
    brand: &str,
) -> Vec<(Card, Device)> {
    let mut cards = Vec::new();
    for (number, folder) in numbered(&root.join("sys/class/drm"), "card", "") {
        let device = folder.join("device");
        let [found, model] = pci::ids(&device);
        if found != Some(vendor) {
            continue;
        }
        let event = text(device.join("uevent")).unwrap_or_default();
        let version = |module| text(root.join("sys/module").join(module).join("version"));
        let identity = Device {
            name: text(device.join("product_name"))
                .or_else(|| Some(pci::name(brand, vendor, model?))),
            uuid: text(device.join("unique_id")),
            pci_address: field(&event, "PCI_SLOT_NAME=").map(pci::address),
            driver: field(&event, "DRIVER=").and_then(version),
            ..Device::empty(kind)
        };
        let label = format!("card{number}");
        cards.push((Card { label, folder, device, sensors: Sensors::default() }, identity));
    }
    cards
}

impl Card {
    /// Fails if the card has gone. A driver that is loaded again numbers its sensors anew.
    pub(super) fn refresh(&mut self) -> Result<(), String> {
        if !self.sensors.folder.as_ref().is_some_and(|folder| folder.exists()) {
            self.device
                .metadata()
                .map_err(|cause| format!("{}: {cause}", self.device.display()))?;
            self.sensors = Sensors::find(&self.device);
        }
        Ok(())
    }
}

#[derive(Clone, Default)]
pub(super) struct Sensors {
    folder: Option<PathBuf>,
    /// The sensors that have a label, such as `("temp2", "junction")`.
    labels: Vec<(String, String)>,
}

impl Sensors {
    fn find(device: &Path) -> Self {
        let Some((_, folder)) = numbered(&device.join("hwmon"), "hwmon", "").into_iter().next()
        else {
            return Self::default();
        };
        let mut labels = Vec::new();
        for kind in ["temp", "energy", "power"] {
            for (number, path) in numbered(&folder, kind, "_label") {
                labels.extend(text(path).map(|label| (format!("{kind}{number}"), label)));
            }
        }
        Self { folder: Some(folder), labels }
    }

    /// The sensors of a kind that have these labels, in the labels' order. Sensor number 1 follows if
    /// it has no label.
    pub(super) fn labelled(&self, kind: &str, labels: &[&str]) -> Vec<String> {
        let mut sensors = Vec::new();
        for wanted in labels {
            let found = self
                .labels
                .iter()
                .find(|(sensor, label)| sensor.starts_with(kind) && label == wanted);
            if let Some((sensor, _)) = found {
                sensors.push(sensor.clone());
            }
        }
        let first = format!("{kind}1");
        if self.labels.iter().all(|(sensor, _)| *sensor != first) {
            sensors.push(first);
        }
        sensors
    }

    pub(super) fn count(&self, file: &str) -> Option<u64> {
        count(self.folder.as_ref()?.join(file))
    }

    /// Reads a file of microwatts, and gives watts with three decimals.
    pub(super) fn watts(&self, file: &str) -> Option<f64> {
        Some(rounded_watts(self.count(file)? as f64 / 1e6))
    }

    pub(super) fn celsius(&self, labels: &[&str]) -> Option<f64> {
        let read = |sensor| finite(&text(self.folder.as_ref()?.join(format!("{sensor}_input")))?);
        Some(self.labelled("temp", labels).into_iter().find_map(read)? / 1e3)
    }
}

pub(super) fn rounded_watts(watts: f64) -> f64 {
    (watts * 1e3).round() / 1e3
}

/// `part` of `whole`, to a hundredth of a percent.
pub(super) fn percent(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| (1e4 * part.min(whole) as f64 / whole as f64).round() / 100.0)
}
