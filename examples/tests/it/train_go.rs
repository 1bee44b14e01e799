use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tallow_loader::Rng;
use tallow_runs::{Entry, RunStatus, Runs};

fn with_games() -> tempfile::TempDir {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), Rng::new(&[1]));
    let mut point = || [(); 2].map(|()| ["a", "b", "c", "d", "e"][rng.below(5)]).concat();
    let games =
        String::from_iter((0..330).map(|_| {
            format!("(;SZ[5];B[{}];W[{}];B[{}];W[{}])", point(), point(), point(), point())
        }));
    std::fs::write(folder.path().join("games.sgf"), games).unwrap();
    let mut config = tallow_go::PackConfig::default();
    (config.board_size, config.seq_len) = (5, 8);
    tallow_go::pack(
        &[folder.path().join("games.sgf")],
        folder.path().join("data"),
        &config,
        |_| {},
    )
    .unwrap();
    folder
}

/// The running example, and the numbers of the steps that it begins.
fn start(folder: &Path, name: &str) -> (Child, impl Iterator<Item = u64> + use<>) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_train_go"));
    command.args(["data", name, "12"]).current_dir(folder).env_clear().stderr(Stdio::piped());
    command.envs([
        ("RUST_LOG", "train_go=debug"),
        ("TALLOW_CACHE", "cache"),
        ("TALLOW_RUNS", &format!("{name}-runs")),
    ]);
    let mut child = command.spawn().unwrap();
    let lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let steps = lines.inspect(|line| assert!(!line.starts_with("Error"), "{line}"));
    (child, steps.filter_map(|line| line.split_once("] step ")?.1.split_once(':')?.0.parse().ok()))
}

/// Runs to the end. Gives the steps that this took, and the last checkpoint's files.
fn finish(folder: &Path, name: &str) -> (Vec<u64>, [Vec<u8>; 2]) {
    let (mut child, steps) = start(folder, name);
    let steps = steps.collect();
    assert!(child.wait().unwrap().success());
    let newest = std::fs::read_dir(folder.join(name))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .max()
        .unwrap();
    (
        steps,
        ["weights", "optimizer-0"]
            .map(|file| std::fs::read(newest.join(format!("{file}.safetensors"))).unwrap()),
    )
}

#[test]
fn killed_at_many_moments_it_ends_with_the_unbroken_run_s_weights() {
    let (folder, mut rng) = (with_games(), Rng::new(&[2]));
    let (all_steps, unbroken) = finish(folder.path(), "unbroken");
    let (mut first_steps, mut kills) = (Vec::new(), 0);
    for round in 0..40 {
        let (mut child, mut steps) = start(folder.path(), "broken");
        // While it starts, within a step, or in the step that saves.
        if round % 4 > 0 {
            first_steps.extend(steps.next());
        }
        if round % 4 > 1 {
            steps.find(|step| step % 10 == 0);
        }
        std::thread::sleep(Duration::from_micros(rng.below(1 << (9 + round % 7)) as u64));
        child.kill().unwrap();
        kills += u32::from(!child.wait().unwrap().success());
    }
    assert!(finish(folder.path(), "broken").1 == unbroken);
    assert!(
        all_steps.len() > 200 && kills > 10 && first_steps.is_sorted(),
        "{kills} {first_steps:?}"
    );
}

#[test]
fn on_sigterm_it_saves_and_goes_on_in_the_same_run_with_no_step_twice() {
    let folder = with_games();
    let (mut child, mut steps) = start(folder.path(), "job");
    steps.next().unwrap();
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    let stop = steps.last().unwrap_or(1);
    assert!(child.wait().unwrap().success());
    let runs = Runs::in_folder(folder.path().join("job-runs"));
    assert_eq!(runs.find("example").unwrap().status, RunStatus::Killed);

    let (rest, files) = finish(folder.path(), "job");
    assert!(rest[0] == stop + 1 && files == finish(folder.path(), "unbroken").1);
    let run = runs.find("example").unwrap();
    assert_eq!((runs.list().unwrap().len(), run.status), (1, RunStatus::Finished));
    assert!(
        run.entries()
            .unwrap()
            .any(|entry| matches!(entry, Ok(Entry::Resume { step, .. }) if step == stop))
    );
    let keys: Vec<_> = run.points().unwrap().map(|point| point.unwrap().key.to_string()).collect();
    assert!(keys.contains(&"val/loss".into()) && keys.contains(&"train/gradient_norm".into()));
}

#[test]
fn a_full_disk_fails_the_save_and_keeps_the_checkpoint_before() {
    let folder = with_games();
    let run = |shell: &str, epochs| {
        let mut command = Command::new("/bin/sh");
        command.args([
            "-c",
            &format!("{shell} exec \"$0\" data job {epochs}"),
            env!("CARGO_BIN_EXE_train_go"),
        ]);
        command
            .current_dir(&folder)
            .env_clear()
            .envs([("TALLOW_CACHE", "cache"), ("TALLOW_RUNS", "job-runs")])
            .output()
            .unwrap()
    };
    assert!(run("", 1).status.success());
    // Room for the weights, but not for the optimizer's state.
    let full = run("trap '' XFSZ; ulimit -f 24;", 12);
    assert!(
        !full.status.success()
            && String::from_utf8_lossy(&full.stderr).contains("safetensors: cannot write"),
        "{full:?}"
    );
    let (steps, files) = finish(folder.path(), "job");
    assert!(steps[0] > 20 && files == finish(folder.path(), "unbroken").1);
}

#[test]
fn it_goes_on_from_the_first_release_s_checkpoint_in_that_release_s_run() {
    let folder = tempfile::tempdir().unwrap();
    let release = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/release-1");
    for (stored, name) in [("go", "data"), ("checkpoints", "job"), ("runs", "job-runs")] {
        let copy = Command::new("cp")
            .arg("-r")
            .args([release.join(stored), folder.path().join(name)])
            .status();
        assert!(copy.unwrap().success());
    }
    assert_eq!(finish(folder.path(), "job").0[0], 4);
    assert_eq!(Runs::in_folder(folder.path().join("job-runs")).list().unwrap().len(), 1);
}
