//! One module for each type of device, and what several of them share.

mod amd;
mod drm;
mod drm_clients;
mod intel;
mod neuron;
mod neuron_monitor;
mod nvidia;
mod nvidia_health;
#[cfg(target_os = "linux")]
mod nvidia_xids;
mod nvml;
pub(crate) mod pci;
mod tpu;
#[cfg(feature = "tpu")]
mod tpu_service;

use crate::probe::Found;
use crate::{DeviceType, TelemetryConfig, host};

/// Finds nothing where there is no such hardware. An error says why a driver is unusable.
type Find = fn(&TelemetryConfig) -> Result<Found, String>;

/// In the order of a snapshot's devices. The host is polled the same way, and has no type.
pub(crate) const BACKENDS: &[(Option<DeviceType>, Find)] = &[
    (Some(DeviceType::Cuda), nvidia::find),
    (Some(DeviceType::Rocm), amd::find),
    (Some(DeviceType::Oneapi), intel::find),
    (Some(DeviceType::Neuron), neuron::find),
    (Some(DeviceType::Tpu), tpu::find),
    (None, host::find),
];
