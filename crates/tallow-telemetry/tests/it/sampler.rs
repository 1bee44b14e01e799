use std::time::Duration;

use rustix::fs::{CWD, Mode, mkfifoat};
use tallow_telemetry::Sampler;

use crate::{CARD, Tree, eventually, problem};

/// Reading a pipe that nobody writes to hangs, as a stuck driver's file does.
fn hang(tree: &Tree, file: &str) {
    mkfifoat(CWD, tree.path("pipe"), Mode::RWXU).unwrap();
    std::fs::rename(tree.path("pipe"), tree.path(&format!("{CARD}{file}"))).unwrap();
}

#[test]
fn a_hung_card_loses_its_old_readings_and_delays_nothing_else() {
    let tree = Tree::new();
    tree.amd_card(0, "gpu_busy_percent=10").amd_card(1, "gpu_busy_percent=20");
    hang(&tree, "1/device/pcie_bw");
    let mut config = tree.config();
    config.grace = Duration::from_millis(300);
    let sampler = Sampler::start(config).unwrap();
    let busy = |expected: [Option<f64>; 2]| {
        eventually(&sampler, |now| {
            now.devices.iter().map(|device| device.utilization_percent).eq(expected)
        })
    };
    busy([Some(10.0), Some(20.0)]);

    hang(&tree, "0/device/gpu_busy_percent");
    tree.amd_card(1, "gpu_busy_percent=30");
    let snapshot = busy([None, Some(30.0)]);
    assert!(problem(&snapshot).contains("card0: no answer"), "{snapshot:?}");
    assert!(snapshot.devices[0].age_seconds > Some(0.3));
    eventually(&sampler, |now| problem(now).contains("card1, PCIe: no answer"));
}

#[test]
fn a_card_that_goes_is_a_problem_and_its_new_sensors_are_found() {
    let tree = Tree::new();
    let sampler = crate::settled(tree.amd_card(0, "hwmon/hwmon1/temp1_input=1000").config());
    std::fs::remove_dir_all(tree.path(&format!("{CARD}0"))).unwrap();
    eventually(&sampler, |now| problem(now).starts_with("card0: "));
    tree.write("made/device", "hwmon/hwmon5/temp1_input=2000");
    std::fs::rename(tree.path("made"), tree.path(&format!("{CARD}0"))).unwrap();
    eventually(&sampler, |now| {
        now.devices[0].temperature_celsius == Some(2.0) && problem(now).is_empty()
    });
}

#[test]
fn a_wrong_root_or_interval_is_refused() {
    let tree = Tree::new();
    let mut missing = tree.config();
    let mut hasty = tree.config();
    missing.root = tree.path("nowhere");
    hasty.interval = Duration::ZERO;
    assert!(Sampler::start(missing).unwrap_err().to_string().contains("nowhere: cannot list"));
    assert!(Sampler::start(hasty).unwrap_err().to_string().contains("10 ms"));
}
