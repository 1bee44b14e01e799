//! The variables, which a process reads once.

use std::process::Command;
use std::{env, fs, thread};

use crate::card::*;
use crate::signatures::*;

/// Whether the variables are set. If they are not, the calling test is run in a process where they
/// are, and must pass there.
pub fn is_run_with(variables: &[(&str, &str)]) -> bool {
    if variables.iter().all(|(name, _)| env::var_os(name).is_some()) {
        return true;
    }
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap()])
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
    false
}

#[test]
fn there_can_be_no_device() {
    if is_run_with(&[("TALLOW_EMULATOR_DEVICES", "0")]) {
        assert_eq!(cuInit(0), 100);
    }
}

#[test]
fn two_devices_share_neither_identity_nor_memory() {
    if !is_run_with(&[("TALLOW_EMULATOR_DEVICES", "2")]) {
        return;
    }
    let card = Card::open();
    assert_eq!(result_of(|count| cuDeviceGetCount(count)), 2);
    let [first, second] = [0, 1].map(|device| result_of(|uuid| cuDeviceGetUuid_v2(uuid, device)));
    assert_ne!(first, second);

    let on_first = card.stream.upload(&[1_u32]);
    card.stream.wait().unwrap();
    checked(cuCtxSetCurrent(result_of(|context| cuDevicePrimaryCtxRetain(context, 1)))).unwrap();
    let stream = Stream::new();
    let reader = kernel("ld.global.u32 %r0, [%first];").unwrap();
    stream.launch(reader, Shape::block(1), [on_first, 0]).unwrap();
    assert_names(stream.wait(), "is on device 0");
}

#[test]
fn an_older_card_refuses_newer_instructions() {
    if !is_run_with(&[("TALLOW_EMULATOR_CAPABILITY", "75")]) {
        return;
    }
    let _card = Card::open();
    let capability = [75, 76].map(|which| result_of(|value| cuDeviceGetAttribute(value, which, 0)));
    assert_eq!(capability, [7, 5]);
    assert_names(kernel("redux.sync.add.u32 %r0, %r0, -1;"), "need compute capability 8.0");
}

#[test]
fn a_spoiled_kernel_does_nothing() {
    if is_run_with(&[("TALLOW_EMULATOR_SPOIL", "kernel")]) {
        assert_eq!(run("mov.u32 %r0, 2;", &[1]).unwrap(), [1]);
    }
}

#[test]
fn a_step_is_counted_between_the_last_two_gradient_norms() {
    let file = concat!(env!("CARGO_TARGET_TMPDIR"), "/emulated-step.json");
    if !is_run_with(&[("TALLOW_EMULATOR_COUNT", file)]) {
        return;
    }
    let card = Card::open();
    let stream = card.stream;
    let norm = load(&kernel_text("joint_norm_total", "", "trap;"), "joint_norm_total").unwrap();
    let weights = stream.upload(&[5_u32; 25]);
    for activation_bytes in [9000, 8000, 1000] {
        for _ in 0..2 {
            checked(cuMemFreeAsync(stream.allocate(activation_bytes), stream.0)).unwrap();
        }
        assert_eq!(stream.download::<u32>(weights, 1).unwrap(), [0]);
        stream.launch(norm, Shape::block(1), [0, 0]).unwrap();
    }
    let step =
        r#"{"launches":1,"driver_calls":6,"allocated_bytes":2000,"peak_bytes":1100,"waits":1}"#;
    assert_eq!(fs::read_to_string(file).unwrap().trim_end(), step);
    fs::remove_file(file).unwrap();
}
