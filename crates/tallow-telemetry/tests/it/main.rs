//! Readings from made trees, stand-in drivers, and servers that the tests start.

mod nvidia;
mod sampler;
mod server;
mod sysfs;
#[cfg(feature = "tpu")]
mod tpu;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::Value;
use tallow_telemetry::{Sampler, Snapshot, TelemetryConfig};

const CARD: &str = "sys/class/drm/card";

/// A made `sys/` and `proc/`.
struct Tree(tempfile::TempDir);

impl Tree {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Files below `folder`, as `name=text` between `|`.
    fn write(&self, folder: &str, files: &str) -> &Self {
        for (name, text) in files.split('|').map(|file| file.split_once('=').unwrap()) {
            let path = self.path(folder).join(name.trim());
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(&path, format!("{text}\n")).unwrap();
        }
        self
    }

    fn amd_card(&self, number: u32, files: &str) -> &Self {
        self.write(&format!("{CARD}{number}/device"), &format!("vendor=0x1002|{files}"))
    }

    /// Reaches none of this machine's drivers.
    fn config(&self) -> TelemetryConfig {
        let mut config = TelemetryConfig::default();
        config.root = self.path("");
        config.interval = Duration::from_millis(20);
        config.nvml_library = self.path("nvml.so");
        config.cuda_library = self.path("nvml.so");
        config.neuron_monitor = Some(self.path("monitor"));
        config.grace = Duration::from_secs(30);
        config
    }

    fn read(&self) -> Snapshot {
        settled(self.config()).snapshot()
    }
}

fn settled(config: TelemetryConfig) -> Sampler {
    let sampler = Sampler::start(config).unwrap();
    sampler.wait_for_readings();
    sampler
}

#[track_caller]
fn eventually(sampler: &Sampler, holds: impl Fn(&Snapshot) -> bool) -> Snapshot {
    let start = Instant::now();
    loop {
        let snapshot = sampler.snapshot();
        if holds(&snapshot) {
            return snapshot;
        }
        assert!(start.elapsed() < Duration::from_secs(30), "{snapshot:#?}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The devices as JSON, without their age.
fn devices(snapshot: &Snapshot) -> Value {
    let mut devices = serde_json::to_value(&snapshot.devices).unwrap();
    for device in devices.as_array_mut().unwrap() {
        device.as_object_mut().unwrap().remove("age_seconds");
    }
    devices
}

fn problem(snapshot: &Snapshot) -> &str {
    snapshot.backends[0].problem.as_deref().unwrap_or_default()
}
