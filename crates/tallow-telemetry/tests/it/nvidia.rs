use std::collections::BTreeMap;
use std::process::Command;

use serde_json::json;

use crate::{Tree, devices, eventually, problem, settled};

fn with_driver(flags: &[&str]) -> Tree {
    let tree = Tree::new();
    std::fs::write(tree.path("nvml.c"), include_str!("nvml_stand_in.c")).unwrap();
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "nvml.c", "-o", "nvml.so"]).args(flags);
    compiler.arg(format!("-DLOST={:?}", tree.path("lost"))).current_dir(tree.path(""));
    assert!(compiler.status().unwrap().success());
    tree
}

#[test]
fn unsupported_calls_and_a_lost_device_cost_only_their_own_readings() {
    let tree = with_driver(&["-DINIT_STATUS=0"]);
    let sampler = settled(tree.config());
    let snapshot = sampler.snapshot();
    let whole = json!({"type": "cuda", "name": "Card 0", "uuid": "GPU-0", "pci_address": "0000:0b:00.0",
        "driver": "580.65", "cuda_version": "12.8", "utilization_percent": 87.0, "memory_used_bytes": 2_000_000,
        "memory_total_bytes": 8_000_000, "encoder_utilization_percent": 1.0, "decoder_utilization_percent": 2.0,
        "power_watts": 123.456, "power_limit_watts": 700.0, "temperature_celsius": 61.0, "fan_speed_percent": 30.0,
        "clock_graphics_mhz": 1000, "clock_sm_mhz": 1001, "clock_memory_mhz": 1002,
        "pcie_tx_bytes_per_second": 10_240, "pcie_rx_bytes_per_second": 20_480});
    assert_eq!((&devices(&snapshot)[0], problem(&snapshot)), (&whole, ""));
    let mig = &snapshot.devices[1];
    assert_eq!(
        (mig.utilization_percent, mig.fan_speed_percent, mig.memory_used_bytes),
        (None, None, Some(4_000_000))
    );

    tree.write("", "lost=");
    let lost = eventually(&sampler, |snapshot| snapshot.devices[2].power_watts.is_none());
    assert!(problem(&lost).starts_with("GPU 2: ") && lost.devices[2].name.is_some(), "{lost:?}");
    assert_eq!(devices(&lost)[0], whole);
    assert!(lost.to_prometheus().contains("\ntallow_backend_up{type=\"cuda\"} 0\n"));
    std::fs::remove_file(tree.path("lost")).unwrap();
    eventually(&sampler, |snapshot| problem(snapshot).is_empty());
}

#[test]
fn an_old_driver_gives_memory_and_an_unusable_one_its_reason() {
    let old = with_driver(&["-DINIT_STATUS=0", "-DOLD_DRIVER"]).read();
    assert_eq!(old.devices[0].memory_used_bytes, Some(3_000_000));

    let mismatched = with_driver(&["-DINIT_STATUS=18"]).amd_card(0, "gpu_busy_percent=7").read();
    assert!(problem(&mismatched).contains("mismatch"), "{mismatched:?}");
    assert_eq!(devices(&mismatched), json!([{"type": "rocm", "utilization_percent": 7.0}]));

    for files in ["nvml.so=no library", "proc/driver/nvidia/version=580"] {
        assert!(problem(&Tree::new().write("", files).read()).starts_with("NVML does not load"));
    }
}

#[test]
fn a_run_records_the_visible_cards_by_their_cuda_ordinal() {
    let tree = with_driver(&["-DINIT_STATUS=0"]);
    let sampler = settled(tree.config());
    assert_eq!(
        [0, 1, 2].map(|ordinal| sampler.cuda_device(ordinal)?.uuid),
        [Some("GPU-1".into()), Some("GPU-0".into()), None]
    );

    let (sender, seen) = std::sync::mpsc::channel();
    let recorder =
        sampler.record(move |key, value| drop(sender.send((key.to_owned(), value)))).unwrap();
    let values = BTreeMap::from_iter(seen.iter().take(40));
    assert_eq!(values["system/gpu_0_memory_usage_megabytes"], 4.0);
    assert_eq!(values["system/gpu_1_memory_usage_percentage"], 25.0);
    assert_eq!(values["system/gpu_1_utilization_percentage"], 87.0);
    assert!(
        values
            .keys()
            .all(|key| !key.contains("gpu_2") && key != "system/gpu_0_utilization_percentage")
    );
    drop(recorder);
    seen.try_iter().for_each(drop);
    assert_eq!(seen.try_recv(), Err(std::sync::mpsc::TryRecvError::Disconnected));
}

#[test]
fn a_card_that_only_gives_errors_is_a_problem_and_is_identified_later() {
    let tree = with_driver(&["-DINIT_STATUS=0", "-DGPU_IS_LOST=999"]);
    let sampler = settled(tree.write("", "lost=").config());
    let failing = sampler.snapshot();
    assert!(problem(&failing).starts_with("GPU 2: ") && failing.devices[2].age_seconds.is_none());
    std::fs::remove_file(tree.path("lost")).unwrap();
    eventually(&sampler, |now| problem(now).is_empty() && now.devices[2].uuid.is_some());
}
