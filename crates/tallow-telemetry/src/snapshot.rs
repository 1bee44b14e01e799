use std::fmt;

use serde::{Serialize, Serializer};

use crate::readings::readings;
use crate::{Health, Process};

/// The host and all its devices at one moment. As JSON it leaves out what is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Snapshot {
    /// By type, then in their driver's order. A device's position here is its label `device`.
    pub devices: Vec<Device>,
    /// The machine itself.
    pub host: Host,
    /// The back ends whose hardware or driver is there.
    pub backends: Vec<Backend>,
}

/// A family of accelerators.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceType {
    /// NVIDIA.
    Cuda,
    /// AMD.
    Rocm,
    /// Intel.
    Oneapi,
    /// AWS Inferentia and Trainium, one device a core.
    Neuron,
    /// Google.
    Tpu,
}

impl fmt::Display for DeviceType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(["cuda", "rocm", "oneapi", "neuron", "tpu"][*self as usize])
    }
}

impl Serialize for DeviceType {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

readings! {
    /// One accelerator.
    Device(kind: DeviceType) {
        name: String,
        uuid: String,
        /// As sysfs writes it: `0000:3b:00.0`.
        pci_address: String,
        /// The driver's version.
        driver: String,
        /// The newest CUDA that the driver supports.
        cuda_version: String,
        /// How long ago the device last answered. It keeps growing once the readings are dropped.
        age_seconds: f64,
        utilization_percent: f64,
        /// Without what NVIDIA's driver reserves, as `nvidia-smi` counts.
        memory_used_bytes: u64,
        memory_total_bytes: u64,
        encoder_utilization_percent: f64,
        decoder_utilization_percent: f64,
        power_watts: f64,
        power_limit_watts: f64,
        temperature_celsius: f64,
        fan_speed_percent: f64,
        clock_graphics_mhz: u64,
        clock_sm_mhz: u64,
        clock_memory_mhz: u64,
        pcie_tx_bytes_per_second: u64,
        pcie_rx_bytes_per_second: u64,
        neuron: NeuronMemory,
        /// Host memory that an AMD device has mapped (GTT). An APU keeps most of its data there.
        shared_memory_used_bytes: u64,
        shared_memory_total_bytes: u64,
        /// Whether the kernel has powered it down for being idle. Its sensors are then left alone.
        asleep: bool,
        /// Why it gives no readings, or none of its health.
        problem: String,
        /// An NVIDIA card's errors and limits.
        health: Health,
        /// The processes that compute on an NVIDIA card.
        processes: Vec<Process>,
    }
}

readings! {
    /// What a Neuron core's device memory is used for.
    NeuronMemory {
        tensors_bytes: u64,
        constants_bytes: u64,
        model_code_bytes: u64,
        shared_scratchpad_bytes: u64,
        nonshared_scratchpad_bytes: u64,
        runtime_bytes: u64,
        driver_bytes: u64,
        dma_rings_bytes: u64,
        collectives_bytes: u64,
        notifications_bytes: u64,
        uncategorized_bytes: u64,
    }
}

readings! {
    /// The machine that the devices are in.
    Host {
        cpu_cores: u64,
        /// Of all cores together, since the reading before.
        cpu_utilization_percent: f64,
        memory_total_bytes: u64,
        memory_available_bytes: u64,
        load_1: f64,
        load_5: f64,
        load_15: f64,
        uptime_seconds: f64,
    }
}

readings! {
    /// The health of what reads one type of device.
    Backend(kind: DeviceType) {
        /// Why its driver is unusable, or which of its devices fail and how.
        problem: String,
    }
}

impl Default for Host {
    fn default() -> Self {
        Self::empty()
    }
}
