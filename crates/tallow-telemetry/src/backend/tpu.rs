//! Google's TPUs: the chips from the PCI bus, and their readings from the running job.

use std::path::Path;

use super::pci;
use crate::probe::{Found, Probe, Role};
use crate::{Device, DeviceType, TelemetryConfig};

const GOOGLE: u16 = 0x1ae0;

/// The model, the subsystem where that decides, the name, and how many devices a chip is.
const CHIPS: &[(u16, Option<u16>, &str, usize)] = &[
    (0x0027, Some(0x004e), "TPU v2", 2),
    (0x0027, Some(0x004f), "TPU v3", 2),
    (0x005e, None, "TPU v4", 1),
    (0x0063, None, "TPU v5e", 1),
    (0x0062, None, "TPU v5p", 1),
    (0x006f, None, "TPU v6e", 1),
    (0x0076, None, "TPU 7x", 2),
];

pub(super) fn find(config: &TelemetryConfig) -> Result<Found, String> {
    let mut found = Found::default();
    let mut last_slot = None;
    for folder in pci::of_vendor(&config.root, GOOGLE) {
        let Some((name, devices)) = chip(&folder) else { continue };
        // A chip may show as several functions of one slot.
        let slot = Some(folder.with_extension(""));
        if slot != last_slot {
            last_slot = slot;
            let pci_address = folder.file_name().map(|name| name.to_string_lossy().into());
            let identity =
                Device { name: Some(name.into()), pci_address, ..Device::empty(DeviceType::Tpu) };
            found.devices.extend(std::iter::repeat_n(identity, devices));
        }
    }
    if !found.devices.is_empty() {
        #[cfg(feature = "tpu")]
        let read = super::tpu_service::reader(config.tpu_address)?;
        #[cfg(not(feature = "tpu"))]
        let read = || Err("this build lacks the feature `tpu`".into());
        found.probes.push(Probe::new(
            Role::Main,
            0..found.devices.len(),
            "the runtime's metrics",
            read,
        ));
    }
    Ok(found)
}

fn chip(folder: &Path) -> Option<(&'static str, usize)> {
    let model = pci::id(folder, "device")?;
    let subsystem = pci::id(folder, "subsystem_device");
    for &(known_model, known_subsystem, name, devices) in CHIPS {
        if known_model == model && (known_subsystem.is_none() || known_subsystem == subsystem) {
            return Some((name, devices));
        }
    }
    None
}
