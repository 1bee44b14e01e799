//! AWS Inferentia and Trainium, one device a core, from the `neuron` driver's files.

use std::path::{Path, PathBuf};

use super::neuron_monitor;
use crate::files::{count, numbered, text};
use crate::probe::{Found, Outcome, Probe, Role};
use crate::{Device, DeviceType, NeuronMemory, TelemetryConfig};

/// The two ways in which a chip is named, and its memory. The first generation may lack its digit.
const CHIPS: &[([&str; 2], u64)] = &[
    (["trainium3", "trn3"], 144 << 30),
    (["trainium2", "trn2"], 96 << 30),
    (["trainium1", "trn1"], 32 << 30),
    (["inferentia2", "inf2"], 32 << 30),
    (["inferentia1", "inf1"], 8 << 30),
];

type Category = (&'static str, fn(&mut NeuronMemory) -> &mut Option<u64>);

const CATEGORIES: &[Category] = &[
    ("tensors", |memory| &mut memory.tensors_bytes),
    ("constants", |memory| &mut memory.constants_bytes),
    ("model_code", |memory| &mut memory.model_code_bytes),
    ("model_shared_scratchpad", |memory| &mut memory.shared_scratchpad_bytes),
    ("nonshared_scratchpad", |memory| &mut memory.nonshared_scratchpad_bytes),
    ("runtime_memory", |memory| &mut memory.runtime_bytes),
    ("driver_memory", |memory| &mut memory.driver_bytes),
    ("dma_rings", |memory| &mut memory.dma_rings_bytes),
    ("collectives", |memory| &mut memory.collectives_bytes),
    ("notifications", |memory| &mut memory.notifications_bytes),
    ("uncategorized", |memory| &mut memory.uncategorized_bytes),
];

pub(super) fn find(config: &TelemetryConfig) -> Result<Found, String> {
    let mut found = Found::default();
    for (number, chip) in
        numbered(&config.root.join("sys/devices/virtual/neuron_device"), "neuron", "")
    {
        let cores: Vec<_> =
            numbered(&chip, "neuron_core", "").into_iter().map(|(_, core)| core).collect();
        if cores.is_empty() {
            continue;
        }
        let name = text(chip.join("info/architecture/device_name"));
        let identity = Device {
            memory_total_bytes: name.as_deref().and_then(chip_bytes),
            name,
            uuid: text(chip.join("info/serial_number")),
            driver: text(config.root.join("sys/module/neuron/version")),
            ..Device::empty(DeviceType::Neuron)
        };
        let devices = found.devices.len()..found.devices.len() + cores.len();
        found.devices.resize(devices.end, identity);
        found.probes.push(Probe::new(Role::Main, devices, format!("neuron{number}"), move || {
            read(&chip, &cores)
        }));
    }
    found.probes.extend(neuron_monitor::probe(config, found.devices.len()));
    Ok(found)
}

fn chip_bytes(name: &str) -> Option<u64> {
    // The added digit completes a name of the first generation, and does no harm to the others.
    let name = name.to_ascii_lowercase().replace(' ', "") + "1";
    CHIPS
        .iter()
        .find(|(names, _)| names.iter().any(|known| name.contains(known)))
        .map(|&(_, bytes)| bytes)
}

fn read(chip: &Path, cores: &[PathBuf]) -> Outcome {
    chip.metadata().map_err(|cause| format!("{}: {cause}", chip.display()))?;
    let readings: Vec<_> = cores.iter().map(|core| read_core(core)).collect();
    // The cores share the chip's memory, so each shows what all of them use.
    let used = readings.iter().filter_map(|(used, _)| *used).reduce(u64::saturating_add);
    Ok(Some(Box::new(move |_, devices| {
        for (device, (_, memory)) in devices.iter_mut().zip(&readings) {
            device.memory_used_bytes = used;
            device.neuron.clone_from(memory);
        }
    })))
}

/// The core's used bytes, and what they are used for.
fn read_core(core: &Path) -> (Option<u64>, Option<NeuronMemory>) {
    let folder = core.join("stats/memory_usage/device_mem");
    let mut memory = NeuronMemory::empty();
    let mut parts = Vec::new();
    for (name, field) in CATEGORIES {
        let bytes = count(folder.join(name).join("total"));
        *field(&mut memory) = bytes;
        parts.extend(bytes);
    }
    let sum = parts.into_iter().reduce(u64::saturating_add);
    (count(folder.join("total")).or(sum), sum.is_some().then_some(memory))
}
