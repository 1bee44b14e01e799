use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tallow_train::Saved;

/// Games whose fourth move repeats the first, which a model of the last token alone cannot know.
fn with_games() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let point =
        |number: usize| [number % 5, number / 5 % 5].map(|line| &"abcde"[line..=line]).concat();
    let game = |n: usize| {
        format!("(;SZ[5];B[{0}];W[{1}];B[{2}];W[{0}])", point(n % 4), point(n / 4), point(n / 100))
    };
    std::fs::write(folder.path().join("games.sgf"), String::from_iter((0..400).map(game))).unwrap();
    std::fs::write(folder.path().join("asked.sgf"), "(;SZ[5];B[ca];W[bd];B[aa])").unwrap();
    let mut config = tallow_go::PackConfig::default();
    config.board_size = 5;
    config.seq_len = 12;
    tallow_go::pack(
        &[folder.path().join("games.sgf")],
        folder.path().join("data"),
        &config,
        |_, _| {},
    )
    .unwrap();
    folder
}

fn command(folder: &Path, name: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_go_gpt"));
    command.args(["data", name, "10", "asked.sgf"]).current_dir(folder).env_clear();
    command.envs([("TALLOW_CACHE", "cache"), ("TALLOW_RUNS", "runs")]);
    command
}

/// What it printed, and its last weights.
fn finish(folder: &Path, name: &str) -> (String, Vec<u8>) {
    let output = command(folder, name).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let weights = Saved::newest(folder.join(name)).unwrap().path.join("weights.safetensors");
    (String::from_utf8(output.stdout).unwrap(), std::fs::read(weights).unwrap())
}

#[test]
fn it_learns_to_look_back_and_a_stop_changes_nothing() {
    let folder = with_games();
    let unbroken = finish(folder.path(), "unbroken");
    let likeliest: Vec<_> = unbroken.0.lines().nth(1).unwrap().split_whitespace().collect();
    let chance: f64 = likeliest[1].trim_end_matches('%').parse().unwrap();
    assert!(likeliest[0] == "ca" && chance > 80.0, "{}", unbroken.0);

    let mut child = command(folder.path(), "stopped").stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    lines.find(|line| line.contains("validation loss")).unwrap();
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert!(lines.count() < 9 && child.wait().unwrap().success());
    assert!(finish(folder.path(), "stopped") == unbroken);
}

#[test]
fn it_trains_on_a_bin_file() {
    let folder = tempfile::tempdir().unwrap();
    let ids = (0..3000u16).flat_map(|place| (place * 7 % 20).to_le_bytes());
    std::fs::write(folder.path().join("train.bin"), Vec::from_iter(ids)).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_go_gpt"));
    command.args("train.bin saved 2 --dtype u16 --eos 0 --seq-len 16".split(' '));
    let output = command.current_dir(&folder).env_clear().output().unwrap();
    let printed = String::from_utf8(output.stderr).unwrap();
    let last_loss: f64 = printed.split_whitespace().last().unwrap().parse().expect(&printed);
    assert!(output.status.success() && last_loss < 0.1, "{printed}");
}
