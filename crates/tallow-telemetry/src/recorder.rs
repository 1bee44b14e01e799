//! Readings as a run's metrics, under the names of MLflow's system-metrics tab.

use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use crate::ordinal::positions_by_ordinal;
use crate::sampler::Stop;
use crate::{Device, DeviceType, Error, Host, Sampler, TelemetryConfig};

type Metric<T> = (&'static str, fn(&T) -> Option<f64>);
type Log = Box<dyn FnMut(&str, f64) + Send>;

/// MLflow's megabyte.
const MEGABYTE: f64 = 1e6;

const HOST_METRICS: &[Metric<Host>] = &[
    ("system/cpu_utilization_percentage", |host| host.cpu_utilization_percent),
    ("system/system_memory_usage_megabytes", |host| Some(used_bytes(host)? / MEGABYTE)),
    ("system/system_memory_usage_percentage", |host| {
        percent(used_bytes(host)?, host.memory_total_bytes? as f64)
    }),
];

const DEVICE_METRICS: &[Metric<Device>] = &[
    ("utilization_percentage", |device| device.utilization_percent),
    ("memory_usage_megabytes", |device| Some(device.memory_used_bytes? as f64 / MEGABYTE)),
    ("memory_usage_percentage", |device| {
        percent(device.memory_used_bytes? as f64, device.memory_total_bytes? as f64)
    }),
    ("power_usage_watts", |device| device.power_watts),
    ("power_usage_percentage", |device| percent(device.power_watts?, device.power_limit_watts?)),
    ("temperature_celsius", |device| device.temperature_celsius),
];

fn used_bytes(host: &Host) -> Option<f64> {
    Some(host.memory_total_bytes?.saturating_sub(host.memory_available_bytes?) as f64)
}

fn percent(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| 100.0 * part / whole)
}

/// Hands `log` each reading twice a second, on a background thread, until the result is dropped.
///
/// ```no_run
/// let _telemetry = tallow_telemetry::record(|key, value| println!("{key} = {value}"));
/// ```
///
/// With dbg-log that is `record(log.recorder())`. The keys are those of MLflow's system metrics,
/// such as `system/gpu_0_utilization_percentage`. NVIDIA cards go by their CUDA ordinal, and those
/// that `CUDA_VISIBLE_DEVICES` hides are left out; other devices follow. A failure is a warning.
pub fn record(log: impl FnMut(&str, f64) + Send + 'static) -> Recorder {
    let config = TelemetryConfig::default().with_health(false);
    let started = Sampler::start(config).and_then(|sampler| sampler.record(log));
    started.unwrap_or_else(|error| {
        log::warn!("{error}");
        Recorder(Arc::default())
    })
}

/// Records until it is dropped: see [`record`].
#[must_use = "recording stops at once unless the recorder is bound to a name"]
pub struct Recorder(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// Taken away by the drop, which therefore need not wait for a thread that asks a driver.
    outlet: Mutex<Option<(Sampler, Log)>>,
    stop: Stop,
}

impl Sampler {
    /// [`record`] from this sampler, at its interval.
    pub fn record(&self, log: impl FnMut(&str, f64) + Send + 'static) -> Result<Recorder, Error> {
        let outlet = Mutex::new(Some((self.clone(), Box::new(log) as Log)));
        let shared = Arc::new(Shared { outlet, stop: Stop::default() });
        let config = self.config().clone();
        let recorder = Recorder(Arc::clone(&shared));
        let thread = thread::Builder::new().name("tallow-smi".into());
        thread.spawn(move || shared.run(&config)).map_err(|cause| Error::Thread { cause })?;
        Ok(recorder)
    }
}

impl Shared {
    fn with<T>(&self, call: impl FnOnce(&Sampler, &mut Log) -> T) -> Option<T> {
        let mut outlet = self.outlet.lock().unwrap_or_else(PoisonError::into_inner);
        outlet.as_mut().map(|(sampler, log)| call(sampler, log))
    }

    /// Ends with `None` once the recorder has been dropped.
    fn run(&self, config: &TelemetryConfig) -> Option<()> {
        while !self.with(|sampler, _| sampler.is_settled())? {
            self.stop.comes_within(Duration::from_millis(10));
        }
        let mut addresses = Vec::new();
        let mut ordinals = Vec::new();
        loop {
            let snapshot = self.with(|sampler, _| sampler.snapshot())?;
            let (cuda, others): (Vec<_>, Vec<_>) =
                snapshot.devices.iter().partition(|device| device.kind == DeviceType::Cuda);
            if !cuda.iter().map(|device| &device.pci_address).eq(&addresses) {
                addresses = cuda.iter().map(|device| device.pci_address.clone()).collect();
                ordinals = positions_by_ordinal(&snapshot, &config.cuda_library);
            }
            let visible = ordinals.iter().map(|position| position.map(|position| cuda[position]));
            let devices = visible.chain(others.into_iter().map(Some));
            self.with(|_, log| log_readings(&snapshot.host, devices, log))?;
            self.stop.comes_within(config.interval);
        }
    }
}

/// A device that is `None` has no readings, but keeps its number.
fn log_readings<'a>(host: &Host, devices: impl Iterator<Item = Option<&'a Device>>, log: &mut Log) {
    for (key, value) in HOST_METRICS {
        if let Some(value) = value(host) {
            log(key, value);
        }
    }
    for (number, device) in devices.enumerate() {
        for (name, value) in DEVICE_METRICS {
            if let Some(value) = device.and_then(value) {
                log(&format!("system/gpu_{number}_{name}"), value);
            }
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        let outlet = self.0.outlet.lock().unwrap_or_else(PoisonError::into_inner).take();
        self.0.stop.raise();
        drop(outlet);
    }
}

impl std::fmt::Debug for Recorder {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Recorder").finish_non_exhaustive()
    }
}
