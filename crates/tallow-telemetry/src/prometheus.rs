//! Prometheus's text format. The `zml_` families have zml-smi's names, labels and units.

use std::fmt::{Display, Write};

use crate::{Backend, ClockReason, Device, Health, Host, NeuronMemory, Snapshot};

/// A family's name after its prefix, its help, and its value. A counter's name ends in `_total`.
type Family<T> = (&'static str, &'static str, fn(&T) -> Option<f64>);

/// A device's labels after `device` and `type`. One without a value is left out.
type Labels = fn(&Device) -> Vec<(&str, Option<&str>)>;

/// Each family is named after the field that it shows.
macro_rules! families {
    ($($field:ident $help:literal,)*) => {
        &[$((stringify!($field), $help, |of| of.$field.map(|value| value as f64))),*]
    };
}

/// As [`families`], for counts that only rise.
macro_rules! counters {
    ($($field:ident $help:literal,)*) => {
        &[$((concat!(stringify!($field), "_total"), $help, |of| of.$field.map(|count| count as f64))),*]
    };
}

/// As [`families`], for what holds (1) or does not (0).
macro_rules! flags {
    ($($field:ident $help:literal,)*) => {
        &[$((stringify!($field), $help, |of| of.$field.map(f64::from))),*]
    };
}

const DRIVER_INFO: &[Family<Device>] = &[("info", "A device and its driver.", |_| Some(1.0))];

const IDENTITY_INFO: &[Family<Device>] = &[("info", "What identifies a device.", |_| Some(1.0))];

const DEVICE: &[Family<Device>] = families! {
    utilization_percent "Share of the time in which the device computed.",
    memory_used_bytes "Device memory in use.",
    memory_total_bytes "Device memory installed.",
    encoder_utilization_percent "Share of the time in which the video encoder worked.",
    decoder_utilization_percent "Share of the time in which the video decoder worked.",
    power_watts "Power drawn.",
    power_limit_watts "Power limit in force.",
    temperature_celsius "Temperature of the chip.",
    fan_speed_percent "Fan speed, as a share of the fastest.",
    clock_graphics_mhz "Graphics clock.",
    clock_sm_mhz "Clock of the streaming multiprocessors.",
    clock_memory_mhz "Memory clock.",
    pcie_tx_bytes_per_second "PCIe traffic that the device sends.",
    pcie_rx_bytes_per_second "PCIe traffic that the device receives.",
};

const NEURON: &[Family<NeuronMemory>] = families! {
    tensors_bytes "Device memory that holds tensors.",
    constants_bytes "Device memory that holds constants and weights.",
    model_code_bytes "Device memory that holds the models' code.",
    shared_scratchpad_bytes "Device memory that models share as scratch space.",
    nonshared_scratchpad_bytes "Device memory that single models use as scratch space.",
    runtime_bytes "Device memory that the runtime uses.",
    driver_bytes "Device memory that the driver uses.",
    dma_rings_bytes "Device memory that holds DMA rings.",
    collectives_bytes "Device memory for collective operations.",
    notifications_bytes "Device memory that holds notifications.",
    uncategorized_bytes "Device memory in no other category.",
};

const HOST: &[Family<Host>] = families! {
    cpu_cores "Logical cores of the host.",
    memory_total_bytes "Host memory installed.",
    memory_available_bytes "Host memory that programs can get without swapping.",
    load_1 "Load average over a minute.",
    load_5 "Load average over 5 minutes.",
    load_15 "Load average over 15 minutes.",
    uptime_seconds "Time since the host started.",
};

const OUR_DEVICE: &[Family<Device>] = families! {
    age_seconds "Time since the device last answered.",
    shared_memory_used_bytes "Host memory that the device has mapped.",
    shared_memory_total_bytes "Host memory that the device may map.",
};

const DEVICE_STATE: &[Family<Device>] = &[
    ("up", "1 if the device answers, else 0.", |device| Some(device.problem.is_none().into())),
    ("asleep", "1 if the kernel has powered the idle device down.", |device| {
        device.asleep.map(f64::from)
    }),
];

const HEALTH: &[&[Family<Health>]] = &[
    counters! {
        ecc_corrected_errors "Corrected memory errors since the driver was loaded.",
        ecc_uncorrected_errors "Uncorrected memory errors since the driver was loaded.",
        lifetime_ecc_corrected_errors "Corrected memory errors over the life of the card.",
        lifetime_ecc_uncorrected_errors "Uncorrected memory errors over the life of the card.",
        retired_pages "Memory pages that were taken out of use.",
        remapped_rows_corrected "Memory rows that were replaced after corrected errors.",
        remapped_rows_uncorrected "Memory rows that were replaced after uncorrected errors.",
        pcie_replays "PCIe packets that had to be sent again.",
        nvlink_crc_errors "NVLink packets with a wrong checksum, over all links.",
        nvlink_replays "NVLink packets that had to be sent again, over all links.",
        nvlink_recoveries "Times that an NVLink had to be recovered, over all links.",
    },
    flags! {
        page_retirement_pending "1 if a bad page is in use until the card is reset.",
        row_remap_pending "1 if a bad row is in use until the card is reset.",
        row_remap_failed "1 if a bad row could not be replaced.",
    },
    families! {
        last_xid "The number of the latest Xid error.",
        pcie_link_width "PCIe lanes in use.",
        pcie_max_link_width "PCIe lanes that the card and its slot allow.",
    },
];

const XIDS: &[Family<u64>] =
    &[("xid_errors_total", "Xid errors since the exporter started.", |&count| Some(count as f64))];

const CLOCKS: &[Family<bool>] =
    &[("clocks_held", "1 if the clocks are held down for this reason.", |&is_held| {
        Some(is_held.into())
    })];

const OUR_HOST: &[Family<Host>] = families! {
    cpu_utilization_percent "Share of the time in which the host's cores were busy.",
};

const BACKEND: &[Family<Backend>] =
    &[("up", "1 if the driver and all its devices answer, else 0.", |backend| {
        Some(f64::from(backend.problem.is_none()))
    })];

impl Snapshot {
    /// The text format, version 0.0.4. It has no timestamps, so node_exporter's textfile
    /// collector takes it too.
    pub fn to_prometheus(&self) -> String {
        let mut page = Page(String::with_capacity(16 << 10));
        let devices =
            self.labelled(|device| vec![("name", Some(device.name.as_deref().unwrap_or("")))]);
        let drivers = self.labelled(|Device { name, driver, cuda_version, .. }| {
            vec![
                ("name", name.as_deref()),
                ("driver", driver.as_deref()),
                ("cuda_version", cuda_version.as_deref()),
            ]
        });
        let identities = self.labelled(|Device { name, uuid, pci_address, .. }| {
            vec![
                ("name", name.as_deref()),
                ("uuid", uuid.as_deref()),
                ("pci_address", pci_address.as_deref()),
            ]
        });
        let neuron_cores: Vec<_> = devices
            .iter()
            .filter_map(|(labels, device)| Some((labels, device.neuron.as_ref()?)))
            .collect();
        let host = [("", &self.host)];
        let backends: Vec<_> = self
            .backends
            .iter()
            .map(|backend| (format!("{{type=\"{}\"}}", backend.kind), backend))
            .collect();

        page.families("zml_device_", DRIVER_INFO, &drivers);
        page.families("zml_device_", DEVICE, &devices);
        page.families("zml_device_neuron_", NEURON, &neuron_cores);
        page.families("zml_host_", HOST, &host);

        page.families("tallow_device_", IDENTITY_INFO, &identities);
        page.families("tallow_device_", OUR_DEVICE, &devices);
        page.families("tallow_device_", DEVICE_STATE, &devices);
        page.health(&devices);
        page.families("tallow_host_", OUR_HOST, &host);
        page.families("tallow_backend_", BACKEND, &backends);
        page.0
    }

    /// Each device with its labels, in braces: `device`, `type`, and those that `more` gives.
    fn labelled(&self, more: Labels) -> Vec<(String, &Device)> {
        let mut labelled = Vec::new();
        for (position, device) in self.devices.iter().enumerate() {
            let mut labels = format!("{{device=\"{position}\",type=\"{}\"", device.kind);
            for (name, value) in more(device) {
                if let Some(value) = value {
                    push_label(&mut labels, name, value);
                }
            }
            labelled.push((labels + "}", device));
        }
        labelled
    }
}

struct Page(String);

impl Page {
    fn health(&mut self, devices: &[(String, &Device)]) {
        let cards =
            devices.iter().filter_map(|(labels, device)| Some((labels, device.health.as_ref()?)));
        let cards: Vec<_> = cards.collect();
        for families in HEALTH {
            self.families("tallow_device_", families, &cards);
        }
        let mut xids = Vec::new();
        let mut reasons = Vec::new();
        for (labels, health) in cards {
            let with = |name, value: &dyn Display| {
                format!("{},{name}=\"{value}\"}}", labels.trim_end_matches('}'))
            };
            xids.extend(health.xids.iter().flatten().map(|(xid, count)| (with("xid", xid), count)));
            let Some(held) = &health.clock_reasons else { continue };
            for (reason, _) in ClockReason::NAMES {
                let is_held = if held.contains(&reason) { &true } else { &false };
                reasons.push((with("reason", &reason), is_held));
            }
        }
        self.families("tallow_device_", XIDS, &xids);
        self.families("tallow_device_", CLOCKS, &reasons);
    }

    /// A family that has no series gets no header.
    fn families<T>(
        &mut self,
        prefix: &str,
        families: &[Family<T>],
        sources: &[(impl AsRef<str>, &T)],
    ) {
        for (name, help, value) in families {
            let series = sources
                .iter()
                .filter_map(|(labels, source)| Some((labels.as_ref(), value(source)?)));
            for (position, (labels, value)) in series.enumerate() {
                if position == 0 {
                    self.0.extend(["# HELP ", prefix, name, " ", help, "\n"]);
                    let kind = if name.ends_with("_total") { " counter\n" } else { " gauge\n" };
                    self.0.extend(["# TYPE ", prefix, name, kind]);
                }
                self.0.extend([prefix, name, labels]);
                let _ = writeln!(self.0, " {value}");
            }
        }
    }
}

/// The format escapes these three characters and no other.
fn push_label(labels: &mut String, name: &str, value: &str) {
    let escaped = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    labels.extend([",", name, "=\"", &escaped, "\""]);
}
