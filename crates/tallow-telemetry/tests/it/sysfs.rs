use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::{CARD, Tree, devices, eventually, problem, settled};

#[test]
fn a_machine_without_accelerators_gives_the_host_alone() {
    let tree = Tree::new();
    assert_eq!(tree.read().to_prometheus(), "");
    tree.write(
        "proc",
        "meminfo=MemTotal: 8 kB\nMemAvailable:  2 kB|loadavg=0.5 NaN 2 1/9 7|uptime=12.5 3",
    );
    tree.write("proc", "stat=cpu  10 0 10 70 10 0 0 0 5 0")
        .write("sys/devices/system/cpu", "present=0-3,8");
    let sampler = settled(tree.config());
    let host = json!({"cpu_cores": 5, "memory_total_bytes": 8192, "memory_available_bytes": 2048,
        "load_1": 0.5, "load_15": 2.0, "uptime_seconds": 12.5});
    assert_eq!(json!(sampler.snapshot()), json!({"devices": [], "backends": [], "host": host}));

    // Each file has 30 more busy ticks of 100, however many of them a reading skips.
    let round = std::cell::Cell::new(1);
    eventually(&sampler, |snapshot| {
        let n = round.replace(round.get() + 1);
        let user = 10 + 30 * n;
        let idle = 70 + 70 * n;
        let guest = 5 + 20 * n;
        tree.write("proc", &format!("later=cpu  {user} 0 10 {idle} 10 0 0 0 {guest} 0"));
        std::fs::rename(tree.path("proc/later"), tree.path("proc/stat")).unwrap();
        snapshot.host.cpu_utilization_percent == Some(30.0)
    });

    let (sender, seen) = std::sync::mpsc::channel();
    let _recorder =
        sampler.record(move |key, value| drop(sender.send((key.to_owned(), value)))).unwrap();
    let memory = seen.iter().find(|(key, _)| key == "system/system_memory_usage_percentage");
    assert_eq!(memory.unwrap().1, 75.0);
}

#[test]
fn amd_files_give_their_values_and_a_bad_one_costs_only_itself() {
    let tree = Tree::new();
    tree.amd_card(2, "device=0x744c|gpu_busy_percent=42\0\0|mem_info_vram_used=5|mem_info_vram_total=9|pcie_bw=10 20 256|product_name=");
    tree.write(
        &format!("{CARD}2/device/hwmon/hwmon7"),
        "power1_input=1234567|power1_cap=0|temp1_label=mem|temp1_input=99000|temp2_label=junction|\
         temp2_input=-1500|pwm1=51|freq1_input=2100000000|freq2_input=oops",
    );
    tree.amd_card(
        10,
        "uevent=DRIVER=amdgpu\nPCI_ID=1002:0001\nPCI_SLOT_NAME=0000:0A:00.0|gpu_busy_percent=",
    );
    tree.write(&format!("{CARD}2-DP-1/device"), "vendor=0x1002")
        .write("sys/module/amdgpu", "version=6.8");
    let snapshot = tree.read();
    let mut found = devices(&snapshot);
    let name = found[0].as_object_mut().unwrap().remove("name").unwrap();
    assert!(name.as_str().unwrap().starts_with("AMD Radeon RX 7900"), "{name}");
    let expected = json!([
        {"type": "rocm", "utilization_percent": 42.0, "memory_used_bytes": 5, "memory_total_bytes": 9,
         "power_watts": 1.235, "temperature_celsius": -1.5, "fan_speed_percent": 20.0, "clock_graphics_mhz": 2100,
         "pcie_rx_bytes_per_second": 2560, "pcie_tx_bytes_per_second": 5120},
        {"type": "rocm", "name": "AMD GPU 1002:0001", "pci_address": "0000:0a:00.0", "driver": "6.8"},
    ]);
    assert_eq!((found, problem(&snapshot)), (expected, ""));
}

#[test]
fn a_sleeping_amd_card_is_well_and_its_sensors_are_left_alone() {
    let tree = Tree::new();
    tree.amd_card(0, "power/runtime_status=suspended|gpu_busy_percent=9|mem_info_vram_total=8|pcie_bw=1 1 1|hwmon/hwmon0/pwm1=255");
    let sampler = settled(tree.config());
    let snapshot = sampler.snapshot();
    let expected = json!([{"type": "rocm", "asleep": true, "memory_total_bytes": 8}]);
    assert_eq!((devices(&snapshot), problem(&snapshot)), (expected, ""));
    tree.amd_card(0, "power/runtime_status=active");
    eventually(&sampler, |now| {
        (now.devices[0].asleep, now.devices[0].fan_speed_percent) == (Some(false), Some(100.0))
    });
}

#[test]
fn an_apu_shows_its_shared_memory_and_names_its_maker_once() {
    let tree = Tree::new();
    tree.amd_card(0, "device=0x163f|mem_info_gtt_used=40|mem_info_gtt_total=96");
    let expected = json!([{"type": "rocm", "name": "AMD Custom GPU 0405",
        "shared_memory_used_bytes": 40, "shared_memory_total_bytes": 96}]);
    assert_eq!(devices(&tree.read()), expected);
}

#[test]
fn intel_memory_is_the_largest_bar_where_that_tells() {
    let total = |address: &str, bytes: u64| {
        let registers = "0xa0000000 0xa0ffffff 0x140204\n0x0 0x0 0x0";
        let memory = format!("0x4000000000 {:#x} 0x14220c", 0x40_0000_0000 + bytes - 1);
        let of_virtual_functions = "0x8000000000 0xffffffffff 0x14220c";
        let resource =
            format!("{registers}\n{memory}\n{}{of_virtual_functions}", "0x0 0x0 0x0\n".repeat(4));
        let files = format!("vendor=0x8086|uevent=PCI_SLOT_NAME={address}|resource={resource}");
        Tree::new().write(&format!("{CARD}0/device"), &files).read().devices[0].memory_total_bytes
    };
    assert_eq!(total("0000:03:00.0", 16 << 30), Some(16 << 30));
    assert_eq!(total("0000:03:00.0", 256 << 20), None);
    assert_eq!(total("0000:00:02.0", 1 << 30), None);
}

#[test]
fn intel_clients_count_once_and_only_on_their_own_card() {
    let tree = Tree::new();
    tree.write(
        &format!("{CARD}0/device"),
        "vendor=0x8086|uevent=PCI_SLOT_NAME=0000:03:00.0|tile0/physical_vram_size_bytes=9000000|tile0/gt0/freq0/act_freq=400",
    );
    tree.write(
        &format!("{CARD}0/device/hwmon/hwmon1"),
        "power1_label=card|power1_cap=0|power2_label=pkg|power2_max=55000000|temp2_label=pkg|temp2_input=46000|fan1_input=500|fan1_max=2000",
    );
    let client = |card, id, size| {
        format!(
            "drm-pdev:\t0000:0{card}:00.0\ndrm-client-id:\t{id}\ndrm-total-vram0:\t9 MiB\ndrm-resident-vram0:\t{size}\ndrm-resident-gtt:\t7 KiB"
        )
    };
    tree.write(
        "proc/10/fdinfo",
        &format!("4={}|5={}", client(3, 1, "2 MiB"), client(4, 2, "8 MiB")),
    );
    tree.write(
        "proc/11/fdinfo",
        &format!("4={}|6={}|7=pos: 0", client(3, 1, "2 MiB"), client(3, 3, "4 KiB")),
    );
    let expected = json!([{"type": "oneapi", "pci_address": "0000:03:00.0", "memory_used_bytes": (2 << 20) + 4096,
        "memory_total_bytes": 9_000_000, "power_limit_watts": 55.0, "temperature_celsius": 46.0, "fan_speed_percent": 25.0, "clock_graphics_mhz": 400}]);
    assert_eq!(devices(&tree.read()), expected);
}

#[test]
fn neuron_cores_are_devices_with_or_without_their_monitor() {
    let tree = Tree::new();
    let chip = "sys/devices/virtual/neuron_device/neuron0";
    tree.write(chip, "info/architecture/device_name=Inferentia2");
    tree.write(
        &format!("{chip}/neuron_core0/stats/memory_usage/device_mem"),
        "total=70|tensors/total=30|model_shared_scratchpad/total=40",
    );
    tree.write(
        &format!("{chip}/neuron_core1/stats/memory_usage/device_mem"),
        "runtime_memory/total=5|dma_rings/total=6",
    );
    let snapshot = tree.read();
    let expected = json!([
        {"type": "neuron", "name": "Inferentia2", "memory_used_bytes": 81, "memory_total_bytes": 32u64 << 30,
         "neuron": {"tensors_bytes": 30, "shared_scratchpad_bytes": 40}},
        {"type": "neuron", "name": "Inferentia2", "memory_used_bytes": 81, "memory_total_bytes": 32u64 << 30,
         "neuron": {"runtime_bytes": 5, "dma_rings_bytes": 6}},
    ]);
    assert_eq!(devices(&snapshot), expected);
    assert!(problem(&snapshot).starts_with("neuron-monitor: "));
    assert!(snapshot.to_prometheus().contains(
        "\nzml_device_neuron_runtime_bytes{device=\"1\",type=\"neuron\",name=\"Inferentia2\"} 5\n"
    ));

    let runtime = json!({"report": {"neuroncore_counters": {"neuroncores_in_use": {"1": {"neuroncore_utilization": 20.5}}}}});
    let report = json!({"neuron_runtime_data": [runtime, runtime]});
    let pid = tree.path("pid");
    tree.write(
        "",
        &format!("script=#!/bin/sh\necho $$ > {}\necho '{report}'\nexec sleep 60", pid.display()),
    );
    // A file that this process has had open for writing may be busy when another thread starts it.
    std::fs::set_permissions(tree.path("script"), PermissionsExt::from_mode(0o755)).unwrap();
    assert!(
        std::process::Command::new("cp")
            .arg(tree.path("script"))
            .arg(tree.path("monitor"))
            .status()
            .unwrap()
            .success()
    );
    let sampler = settled(tree.config());
    let busy =
        eventually(&sampler, |snapshot| snapshot.devices[1].utilization_percent == Some(41.0));
    assert_eq!(busy.devices[0].utilization_percent, Some(0.0));

    let process = format!("/proc/{}", std::fs::read_to_string(pid).unwrap().trim());
    drop(sampler);
    eventually(&settled(Tree::new().config()), |_| !std::path::Path::new(&process).exists());
}
