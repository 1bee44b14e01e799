//! Commands that are interrupted or killed.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Duration;

use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tallow_tfrecord::Compression;

use crate::Folder;
use crate::check::outcome;

fn end(child: &mut Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(signal.as_raw()));
}

/// Hidden ones too.
fn entries(folder: &Path) -> usize {
    std::fs::read_dir(folder).map_or(0, Iterator::count)
}

/// Ends a check once it has begun to train, which its piped lines tell. Gives its report.
fn end_training(folder: &Folder, signal: Signal) -> Value {
    folder.write_shard("go/train/a.tfrecord", Compression::None, [vec![1, 2, 3]]);
    std::fs::create_dir(folder.path("tmp")).unwrap();
    let mut command = folder.command("check go metrics --go go --steps 999999999 --out out");
    let mut child = command
        .env("TMPDIR", folder.path("tmp"))
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.find(|line| line.split_whitespace().take(3).eq(["go", "gradients", "passed"])).unwrap();
    let report =
        || serde_json::from_slice(&std::fs::read(folder.path("out/report.json")).unwrap()).unwrap();
    let page = || std::fs::read_to_string(folder.path("out/report.html")).unwrap();
    // `report.json` is the last of a report's files to take its place.
    while !page().contains("<b>go training</b>") || !folder.path("out/report.json").exists() {
        std::thread::sleep(Duration::from_millis(5));
    }
    end(&mut child, signal);
    report()
}

#[test]
fn an_interrupted_check_writes_the_reports_so_far_and_leaves_no_temporary_file() {
    for (signal, name) in [(Signal::INT, "SIGINT"), (Signal::TERM, "SIGTERM")] {
        let folder = Folder::new();
        let report = end_training(&folder, signal);
        assert_eq!(report["passed"], false);
        assert_eq!(outcome(&report, "go", "shards").0, "passed");
        assert_eq!(
            outcome(&report, "go", "training"),
            ("failed", &format!("it was interrupted by {name}")[..])
        );
        assert_eq!(outcome(&report, "metrics", "journal").0, "skipped");
        assert_eq!([entries(&folder.path("tmp")), entries(&folder.path("out"))], [0, 3]);
    }
}

#[test]
fn a_check_that_is_killed_as_for_its_memory_leaves_reports_that_say_so() {
    let folder = Folder::new();
    let report = end_training(&folder, Signal::KILL);
    assert_eq!(report["passed"], false);
    assert!(outcome(&report, "go", "training").1.contains("ran out of memory"));
    assert!(
        std::fs::read_to_string(folder.path("out/junit.xml"))
            .unwrap()
            .contains("ran out of memory")
    );
}

#[test]
fn an_interrupted_writer_leaves_nothing() {
    for line in ["records convert input --out out/shard", "go pack games.sgf --out out"] {
        let folder = Folder::new();
        folder.write_shard("shard", Compression::None, (0..100).map(|id| vec![id; 9]));
        mkfifoat(CWD, folder.path("input"), Mode::RWXU).unwrap();
        folder.write("games.sgf", "(;SZ[5];B[aa])".repeat(20_000));
        // One waits in the middle of its work for more input, the other for its warnings to be read.
        let mut child = folder.command(line).stderr(Stdio::piped()).spawn().unwrap();
        let mut input =
            std::fs::File::options().read(true).write(true).open(folder.path("input")).unwrap();
        input.write_all(&std::fs::read(folder.path("shard")).unwrap()).unwrap();
        while entries(&folder.path("out")) == 0 {
            assert_eq!(child.try_wait().unwrap(), None, "{line}");
            std::thread::sleep(Duration::from_millis(5));
        }
        end(&mut child, Signal::INT);
        assert_eq!(entries(&folder.path("out")), 0, "{line}");
    }
}
