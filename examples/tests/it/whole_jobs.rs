//! The jobs on cells and on scenes.

use std::path::Path;
use std::process::Command;

use tallow_runs::{RunStatus, Runs, Summary};
use tallow_train::Saved;

const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/release-1");

/// Runs a job to its end, and then again from its last checkpoint but one. Gives what it printed.
#[track_caller]
fn assert_resumes_bit_for_bit(folder: &Path, program: &str, arguments: &[&str]) -> String {
    let finish = || {
        let mut command = Command::new(program);
        let output = command.args(arguments).current_dir(folder).env_clear().output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let newest = Saved::newest(folder.join("out/checkpoints")).unwrap().path;
        let weights = std::fs::read(newest.join("weights.safetensors")).unwrap();
        std::fs::remove_dir_all(newest).unwrap();
        (String::from_utf8(output.stdout).unwrap(), weights)
    };
    let unbroken = finish();
    assert!(finish() == unbroken);
    let run = Runs::in_folder(folder.join("tallow-runs")).find("out").unwrap();
    assert_eq!(Summary::read(&run).unwrap().resumed, [3]);
    unbroken.0
}

#[test]
fn the_flow_on_cells_resumes_bit_for_bit() {
    let folder = tempfile::tempdir().unwrap();
    let screen = format!("{RELEASED}/screen.h5ad");
    let arguments = [&screen, "out", "--hold-out=A+B", "--steps=6", "--save-every=3"];
    let program = env!("CARGO_BIN_EXE_cell_flow");
    let printed = assert_resumes_bit_for_bit(folder.path(), program, &arguments);
    assert!(printed.starts_with("A+B ") && printed.contains("training conditions'"), "{printed}");
}

#[test]
fn a_refused_resume_leaves_the_earlier_run_finished() {
    let folder = tempfile::tempdir().unwrap();
    let screen = format!("{RELEASED}/screen.h5ad");
    let train = |seed| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_cell_flow"));
        command.args([&screen, "out", "--hold-out=A+B", "--steps=2", seed]);
        command.current_dir(folder.path()).env_clear().output().unwrap()
    };
    assert!(train("--seed=1").status.success());
    let refusal = String::from_utf8(train("--seed=2").stderr).unwrap();
    assert!(refusal.contains("out holds another job's checkpoint"), "{refusal}");
    let run = Runs::in_folder(folder.path().join("tallow-runs")).find("out").unwrap();
    assert_eq!(run.status, RunStatus::Finished);
}

#[test]
fn the_transformer_on_scenes_resumes_bit_for_bit() {
    let folder = tempfile::tempdir().unwrap();
    let arguments = ["out", "--side=8", "--steps=6", "--save-every=3"];
    let program = env!("CARGO_BIN_EXE_novel_views");
    let printed = assert_resumes_bit_for_bit(folder.path(), program, &arguments);
    assert!(printed.starts_with("step 6: held-out PSNR "), "{printed}");
}
