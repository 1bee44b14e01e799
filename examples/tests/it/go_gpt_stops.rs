//! `go_gpt`, stopped in every way and started again.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use candle_core::{DType, Device};
use rustix::process::{Pid, Signal, kill_process};
use tallow_go::{GoConfig, GoDataset};
use tallow_loader::Rng;
use tallow_mlflow::{Run, RunConfig};
use tallow_runs::{Entry, RunStatus, Runs};
use tallow_train::{Checkpoints, FusedAdamW, Group, Parameters, Schedule};

const SETTINGS: [&str; 3] = ["6", "--save-every", "10"];

fn with_games() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let mut rng = Rng::new(&[1]);
    let mut point = || [(); 2].map(|()| ["a", "b", "c", "d", "e"][rng.below(5)]).concat();
    let games =
        String::from_iter((0..330).map(|_| {
            format!("(;SZ[5];B[{}];W[{}];B[{}];W[{}])", point(), point(), point(), point())
        }));
    std::fs::write(folder.path().join("games.sgf"), games).unwrap();
    let mut config = tallow_go::PackConfig::default();
    config.board_size = 5;
    config.seq_len = 8;
    tallow_go::pack(
        &[folder.path().join("games.sgf")],
        folder.path().join("data"),
        &config,
        |_, _| {},
    )
    .unwrap();
    folder
}

/// The running example, and the numbers of the steps that it begins.
fn start(folder: &Path, name: &str) -> (Child, impl Iterator<Item = u64> + use<>) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_go_gpt"));
    command.args(["data", name]).args(SETTINGS).current_dir(folder).env_clear();
    command.stdout(Stdio::null()).stderr(Stdio::piped());
    command.envs([
        ("RUST_LOG", "go_gpt=debug"),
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

/// Sends SIGTERM once `step` has begun. Gives the last step that was taken.
fn stop_by_sigterm(folder: &Path, name: &str, step: u64) -> u64 {
    let (mut child, mut steps) = start(folder, name);
    steps.find(|&begun| begun == step).unwrap();
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    let last = steps.last().unwrap_or(step);
    assert!(child.wait().unwrap().success());
    last
}

#[test]
fn killed_at_many_moments_it_ends_with_the_unbroken_run_s_weights() {
    let folder = with_games();
    let mut rng = Rng::new(&[2]);
    let (all_steps, unbroken) = finish(folder.path(), "unbroken");
    let mut first_steps = Vec::new();
    let mut kills = 0;
    for round in 0..40 {
        let (mut child, mut steps) = start(folder.path(), "broken");
        // The kill comes while it starts, within a step, or in the step that saves.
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
    let stop = stop_by_sigterm(folder.path(), "job", 1);
    let runs = Runs::in_folder(folder.path().join("job-runs"));
    assert_eq!(runs.find("gpt").unwrap().status, RunStatus::Killed);

    let (rest, files) = finish(folder.path(), "job");
    assert!(rest[0] == stop + 1 && files == finish(folder.path(), "unbroken").1);
    let run = runs.find("gpt").unwrap();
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
fn without_its_journal_it_goes_on_in_a_new_run() {
    let folder = with_games();
    let stop = stop_by_sigterm(folder.path(), "job", 1);
    let runs = Runs::in_folder(folder.path().join("job-runs"));
    let lost = runs.find("gpt").unwrap().id;
    std::fs::remove_dir_all(folder.path().join("job-runs")).unwrap();

    assert!(stop_by_sigterm(folder.path(), "job", stop + 1) > stop);
    let continues = |entry| matches!(entry, Ok(Entry::Tag { key, value }) if key == "tallow.continues" && value == lost);
    assert!(runs.find("gpt").unwrap().entries().unwrap().any(continues));
}

#[test]
fn a_full_disk_fails_the_save_and_the_run_and_keeps_the_checkpoint_before() {
    let folder = with_games();
    let stop = stop_by_sigterm(folder.path(), "job", 21);
    // In blocks of 512 bytes: room for the weights' 1.4 MB, but not for the optimizer's 2.7 MB.
    let limited = r#"trap '' XFSZ; ulimit -f 4000; exec "$0" data job "$@""#;
    let full = Command::new("/bin/sh")
        .args(["-c", limited, env!("CARGO_BIN_EXE_go_gpt")])
        .args(SETTINGS)
        .current_dir(&folder)
        .env_clear()
        .envs([("TALLOW_CACHE", "cache"), ("TALLOW_RUNS", "job-runs")])
        .output()
        .unwrap();
    let message = String::from_utf8_lossy(&full.stderr);
    assert!(!full.status.success() && message.contains("safetensors: cannot write"), "{full:?}");
    let runs = Runs::in_folder(folder.path().join("job-runs"));
    assert_eq!(runs.find("gpt").unwrap().status, RunStatus::Failed);

    let (steps, files) = finish(folder.path(), "job");
    assert!(steps[0] == stop + 1 && files == finish(folder.path(), "unbroken").1);
}

/// That checkpoint is of another model than the GPT: an embedding and an output layer.
#[test]
fn a_loop_goes_on_from_the_first_release_s_checkpoint_in_that_release_s_run() -> anyhow::Result<()>
{
    let release = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/release-1");
    let folder = tempfile::tempdir()?;
    let copy =
        Command::new("cp").arg("-r").arg(release.join("runs")).arg(folder.path()).status()?;
    assert!(copy.success());

    let parameters = Parameters::new(0);
    let builder = parameters.builder(DType::F32, &Device::Cpu);
    let tokens = tallow_ops::Embedding::new(33, 32, builder.pp("tokens"))?;
    let head = tallow_ops::Linear::new(32, 33, builder.pp("head"))?;
    let mut optimizer = FusedAdamW::new(&parameters, Schedule::constant(3e-3))?;
    let saved = Checkpoints::new(release.join("checkpoints"), 1, &Group::alone())
        .load_with::<()>(&parameters, &mut [&mut optimizer])?
        .unwrap();

    let runs = Runs::in_folder(folder.path().join("runs"));
    let run_id = saved.run_id.unwrap();
    let log = Run::resume(&run_id, saved.step, RunConfig::default().with_runs(runs.clone()))?;
    let config = GoConfig::default().with_batch_size(12).with_keep_remainder(true);
    let games = GoDataset::open(release.join("go"), config)?;
    let mut batches = games.train()?.epochs(..).resume(&saved.cursor)?;
    let batch = batches.next().unwrap()?.to_device(&Device::Cpu)?;
    let features = batch.inputs.apply(&tokens)?.silu()?;
    let loss = head.cross_entropy(&features, &batch.labels, batch.mask.as_ref())?;
    optimizer.backward_step(&loss)?;
    log.add("train/loss", &loss);
    log.commit(optimizer.steps())?;
    log.end()?;

    assert_eq!((optimizer.steps(), batches.cursor().epoch()), (4, 1));
    assert_eq!(runs.list()?.len(), 1);
    assert_eq!(runs.find(&run_id)?.points()?.last().unwrap()?.step, 4);
    Ok(())
}
