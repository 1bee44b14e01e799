//! NVIDIA cards, through NVML, which is loaded at run time.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use nvml_wrapper::Nvml;
use nvml_wrapper::enum_wrappers::device::{Clock, PcieUtilCounter, TemperatureSensor};
use nvml_wrapper::error::NvmlError;
use nvml_wrapper_sys::bindings::nvmlMemory_t;

use super::nvml::{Card, optional, required};
use super::{nvidia_health, pci};
use crate::probe::{Found, Outcome, Probe, Role, patch};
use crate::{Device, DeviceType, TelemetryConfig};

type Read = fn(&Card<'_>) -> Outcome;

const MAX_DEVICES: u32 = 256;

/// A PCIe query counts for 20 ms.
const PROBES: [(Role, Read); 3] = [
    (Role::Identity, identify),
    (Role::Main, read),
    (Role::Extra(Duration::from_secs(1)), read_pcie),
];

pub(super) fn find(config: &TelemetryConfig) -> Result<Found, String> {
    let library = &config.nvml_library;
    let mut found = Found::default();
    let nvml = match Nvml::builder().lib_path(library.as_os_str()).init() {
        Ok(nvml) => Arc::new(nvml),
        Err(NvmlError::LibloadingError(cause)) if should_have_loaded(&config.root, &cause) => {
            return Err(format!("NVML does not load: {cause}"));
        }
        Err(NvmlError::LibloadingError(_)) => return Ok(found),
        Err(cause) => return Err(format!("{} does not start: {cause}", library.display())),
    };
    let count = nvml.device_count().map_err(|cause| format!("NVML lists no devices: {cause}"))?;
    let version = |version| format!("{}.{}", version / 1000, version % 1000 / 10);
    let identity = Device {
        driver: nvml.sys_driver_version().ok(),
        cuda_version: nvml.sys_cuda_driver_version().ok().map(version),
        ..Device::empty(DeviceType::Cuda)
    };
    for index in 0..count.min(MAX_DEVICES) {
        // A container's count includes the cards that it was not given.
        if matches!(nvml.device_by_index(index), Err(NvmlError::NoPermission)) {
            log::info!(
                "cuda telemetry: GPU {index} is left out, since this process may not open it"
            );
            continue;
        }
        let devices = found.add(identity.clone());
        found.probes.extend(probes(config, &nvml, index, devices));
    }
    Ok(found)
}

fn probes(
    config: &TelemetryConfig,
    nvml: &Arc<Nvml>,
    index: u32,
    devices: Range<usize>,
) -> Vec<Probe> {
    let name = format!("GPU {index}");
    let probe = |(role, read)| Probe::new(role, devices.clone(), &name, on_card(nvml, index, read));
    let mut probes = Vec::from(PROBES.map(probe));
    if config.health {
        let processes = config.root.join("proc");
        let read = on_card(nvml, index, move |card| nvidia_health::read(card, &processes));
        probes.push(Probe::new(Role::Health, devices.clone(), &name, read));
        #[cfg(target_os = "linux")]
        {
            let mut xids = super::nvidia_xids::Xids::new(Arc::clone(nvml), index);
            probes
                .push(Probe::new(Role::Extra(Duration::ZERO), devices, name, move || xids.read()));
        }
    }
    probes
}

fn on_card<R: Fn(&Card<'_>) -> Outcome>(
    nvml: &Arc<Nvml>,
    index: u32,
    read: R,
) -> impl FnMut() -> Outcome + use<R> {
    let nvml = Arc::clone(nvml);
    move || read(&nvml.device_by_index(index).map_err(|cause| cause.to_string())?)
}

/// Whether the kernel's driver is there, or the library is there but broken.
fn should_have_loaded(root: &Path, cause: &impl ToString) -> bool {
    root.join("proc/driver/nvidia/version").exists() || !cause.to_string().contains("No such file")
}

fn identify(card: &Card<'_>) -> Outcome {
    let name = required(card.name())?;
    let uuid = required(card.uuid())?;
    let address = required(card.pci_info())?.map(|info| pci::address(&info.bus_id));
    patch(move |device| {
        device.name = name.clone();
        device.uuid = uuid.clone();
        device.pci_address = address.clone();
    })
}

fn read(card: &Card<'_>) -> Outcome {
    let utilization = optional(card.utilization_rates())?.map(|rates| rates.gpu);
    let encoder = optional(card.encoder_utilization())?.map(|rate| rate.utilization);
    let decoder = optional(card.decoder_utilization())?.map(|rate| rate.utilization);
    let fan = optional(card.fan_speed(0))?;
    let memory = optional(card.memory_info())?.map(|memory| (memory.used, memory.total));
    let (used_bytes, total_bytes) = memory.or_else(|| memory_of_old_driver(card)).unzip();
    let milliwatts = optional(card.power_usage())?;
    let limit_milliwatts = optional(card.enforced_power_limit())?;
    let temperature = optional(card.temperature(TemperatureSensor::Gpu))?;

    let others = [utilization, encoder, decoder, fan, milliwatts, limit_milliwatts, temperature];
    if used_bytes.is_none() && others.iter().all(Option::is_none) {
        // Nothing could be read. One call is repeated to tell a failing card from one without
        // sensors.
        required(card.temperature(TemperatureSensor::Gpu))?;
    }
    let graphics_mhz = card.clock_info(Clock::Graphics).ok();
    let sm_mhz = card.clock_info(Clock::SM).ok();
    let memory_mhz = card.clock_info(Clock::Memory).ok();
    patch(move |device| {
        let watts = |milliwatts: u32| f64::from(milliwatts) / 1e3;
        device.utilization_percent = utilization.map(f64::from);
        device.encoder_utilization_percent = encoder.map(f64::from);
        device.decoder_utilization_percent = decoder.map(f64::from);
        device.fan_speed_percent = fan.map(f64::from);
        device.memory_used_bytes = used_bytes;
        device.memory_total_bytes = total_bytes;
        device.power_watts = milliwatts.map(watts);
        device.power_limit_watts = limit_milliwatts.map(watts);
        device.temperature_celsius = temperature.map(f64::from);
        device.clock_graphics_mhz = graphics_mhz.map(u64::from);
        device.clock_sm_mhz = sm_mhz.map(u64::from);
        device.clock_memory_mhz = memory_mhz.map(u64::from);
    })
}

/// Used and total bytes, from the call that drivers before 510 have. It counts reserved as used.
#[allow(unsafe_code, reason = "nvml-wrapper has only the newer call")]
fn memory_of_old_driver(card: &Card<'_>) -> Option<(u64, u64)> {
    let call = card.nvml().lib().nvmlDeviceGetMemoryInfo.as_ref().ok()?;
    let mut memory = nvmlMemory_t { total: 0, free: 0, used: 0 };
    // SAFETY: the handle is of the library that has the function, and `memory` is its struct.
    let status = unsafe { call(card.handle(), &mut memory) };
    (status == 0).then_some((memory.used, memory.total))
}

/// NVML counts in KB/s.
fn read_pcie(card: &Card<'_>) -> Outcome {
    let rate = |counter| Some(u64::from(card.pcie_throughput(counter).ok()?) * 1024);
    let sent = rate(PcieUtilCounter::Send);
    let received = rate(PcieUtilCounter::Receive);
    patch(move |device| {
        device.pcie_tx_bytes_per_second = sent;
        device.pcie_rx_bytes_per_second = received;
    })
}
