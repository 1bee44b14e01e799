//! The readings as CSV, under zml-smi's column names and in its units.

use tallow_telemetry::{Device, DeviceType, Snapshot};

use crate::csv::csv_text;

type Column = (&'static str, fn(&Device) -> Option<u64>);

const BUSY: Column = ("util_percent", |device| whole(device.utilization_percent?));
const USED: Column = ("mem_used_bytes", |device| device.memory_used_bytes);
const TOTAL: Column = ("mem_total_bytes", |device| device.memory_total_bytes);

const GPU: &[Column] = &[
    BUSY,
    ("encoder_util_percent", |device| whole(device.encoder_utilization_percent?)),
    ("decoder_util_percent", |device| whole(device.decoder_utilization_percent?)),
    ("power_mw", |device| whole(device.power_watts? * 1e3)),
    ("power_limit_mw", |device| whole(device.power_limit_watts? * 1e3)),
    ("temperature", |device| whole(device.temperature_celsius?)),
    ("fan_speed_percent", |device| whole(device.fan_speed_percent?)),
    ("clock_graphics_mhz", |device| device.clock_graphics_mhz),
    ("clock_sm_mhz", |device| device.clock_sm_mhz),
    ("clock_mem_mhz", |device| device.clock_memory_mhz),
    USED,
    TOTAL,
    ("pcie_tx_kbps", |device| Some(device.pcie_tx_bytes_per_second? / 1024)),
    ("pcie_rx_kbps", |device| Some(device.pcie_rx_bytes_per_second? / 1024)),
    ("pcie_link_width", |device| device.health.as_ref()?.pcie_link_width),
];

const NEURON: &[Column] = &[
    BUSY,
    USED,
    TOTAL,
    ("nc_tensors", |device| device.neuron.as_ref()?.tensors_bytes),
    ("nc_constants", |device| device.neuron.as_ref()?.constants_bytes),
    ("nc_model_code", |device| device.neuron.as_ref()?.model_code_bytes),
    ("nc_shared_scratchpad", |device| device.neuron.as_ref()?.shared_scratchpad_bytes),
    ("nc_nonshared_scratchpad", |device| device.neuron.as_ref()?.nonshared_scratchpad_bytes),
    ("nc_runtime", |device| device.neuron.as_ref()?.runtime_bytes),
    ("nc_driver", |device| device.neuron.as_ref()?.driver_bytes),
    ("nc_dma_rings", |device| device.neuron.as_ref()?.dma_rings_bytes),
    ("nc_collectives", |device| device.neuron.as_ref()?.collectives_bytes),
    ("nc_notifications", |device| device.neuron.as_ref()?.notifications_bytes),
    ("nc_uncategorized", |device| device.neuron.as_ref()?.uncategorized_bytes),
];

fn whole(value: f64) -> Option<u64> {
    (value >= 0.0).then(|| value.round() as u64)
}

pub(super) fn render(snapshot: &Snapshot) -> String {
    let mut text = String::new();
    let mut last_kind = None;
    for (index, device) in snapshot.devices.iter().enumerate() {
        let columns = match device.kind {
            DeviceType::Neuron => NEURON,
            DeviceType::Tpu => &[BUSY, USED, TOTAL],
            _ => GPU,
        };
        if last_kind != Some(device.kind) {
            last_kind = Some(device.kind);
            let names: Vec<_> = columns.iter().map(|(name, _)| *name).collect();
            text += &format!("index,type,name,{}\n", names.join(","));
        }
        let cell =
            |(_, read): &Column| read(device).map_or(String::new(), |value| value.to_string());
        let cells: Vec<_> = columns.iter().map(cell).collect();
        let name = csv_text(device.name.as_deref().unwrap_or_default());
        text += &format!("{index},{},{name},{}\n", device.kind, cells.join(","));
    }
    text
}
