//! The emulator counts each thread's waits for the device. On a card this test passes over itself.

use std::ffi::c_char;

use tallow_check::{CheckConfig, DeviceChoice, Event, Suite};
use tallow_runs::Runs;

const STEPS: u64 = 3;

#[allow(unsafe_code, reason = "the emulator's hook is a function of a C library")]
fn waits_so_far() -> u64 {
    type Count = unsafe extern "C" fn(*const c_char) -> u64;
    // SAFETY: the library is loaded already, that is the function's type, and it only reads the name.
    unsafe {
        let emulator = libloading::Library::new("libcuda.so.1").unwrap();
        emulator.get::<Count>(b"tallow_emulator_count").unwrap()(c"waits".as_ptr())
    }
}

#[test]
fn no_step_of_any_model_waits_for_the_device_in_either_type() {
    if !tallow_cuda::gpu(&tallow_cuda::open(0).unwrap()).unwrap().unwrap().is_emulated() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let config = CheckConfig::default()
        .with_suites([Suite::Go, Suite::Scenes, Suite::Cells])
        .with_device(DeviceChoice::Cuda(None))
        .with_steps(STEPS)
        .with_runs(Runs::in_folder(folder.path()));

    // The first step is left out, since a kernel's first use waits for its own test.
    let mut after_first_step = 0;
    let mut waits = Vec::new();
    let report = tallow_check::run(&config, &mut |event| {
        let Event::Progress(progress) = event else { return };
        match (progress.check, progress.done) {
            ("training" | "bf16", 1) => after_first_step = waits_so_far(),
            ("training" | "bf16", STEPS) => waits.push(waits_so_far() - after_first_step),
            _ => {}
        }
    });
    assert!(report.unwrap().unwrap().passed);
    assert!(waits_so_far() > 0);
    assert_eq!(waits, [0; 6]);
}
