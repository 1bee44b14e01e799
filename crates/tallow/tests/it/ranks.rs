//! Ranks that meet at `MASTER_ADDR`, with no MPI.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use crate::check::outcome;
use crate::device::{findings, with_driver};
use crate::{Folder, Outcome};

struct Job {
    ranks: usize,
    port: u16,
}

impl Job {
    fn of(ranks: usize) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        Self { ranks, port }
    }

    fn rank(&self, rank: usize, folder: &Folder, line: &str) -> Command {
        let mut command = folder.command(&format!("{line} --json"));
        command.env("RANK", rank.to_string()).env("WORLD_SIZE", self.ranks.to_string());
        command.env("MASTER_ADDR", "127.0.0.1").env("TALLOW_MASTER_PORT", self.port.to_string());
        command.env("CANDLE_NUM_THREADS", "1").env("LD_LIBRARY_PATH", folder.path(""));
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn start(&self, rank: usize, folder: &Folder, line: &str) -> Child {
        self.rank(rank, folder, line).spawn().unwrap()
    }
}

fn report_of(first: Child) -> Value {
    serde_json::from_slice(&first.wait_with_output().unwrap().stdout).unwrap()
}

#[test]
fn three_ranks_sum_exactly_and_rank_0_hears_of_another_s_sick_card() {
    let job = Job::of(3);
    let sound = Folder::new();
    let sick = with_driver(&[]);
    sick.write("sick/hot", "");
    let mut early = job.start(2, &sick, "check device");
    let first = job.start(0, &sound, "check device");
    let mut stranger = loop {
        match TcpStream::connect(("127.0.0.1", job.port)) {
            Ok(stream) => break stream,
            Err(_) => std::thread::sleep(Duration::from_millis(20)),
        }
    };
    stranger.write_all(b"GET /metrics HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n").unwrap();
    let mut late = job.start(1, &sound, "check device");

    let report = report_of(first);
    assert!(
        outcome(&report, "device", "collective").1.contains("over 3 ranks is exact"),
        "{report}"
    );
    assert_eq!(report["speeds"][2]["rank"], 2);
    assert!(matches!(findings(&report)[..], [only] if only.contains("so hot")), "{report}");
    assert!(early.wait().unwrap().success() && late.wait().unwrap().success());
}

#[test]
fn a_rank_that_is_lost_is_named_and_leaves_nobody_waiting() {
    let job = Job::of(3);
    let folder = Folder::new();
    let [mut first, other, mut lost] = [0, 1, 2].map(|rank| job.start(rank, &folder, "check go"));
    let mut lines = BufReader::new(first.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("operations")));
    lost.kill().unwrap();
    lost.wait().unwrap();

    let report = report_of(first);
    let mut checks = report["checks"].as_array().unwrap().iter();
    let failed = checks.find(|check| check["status"] == "failed").unwrap();
    assert!(failed["detail"].as_str().unwrap().contains("rank 2 is lost"), "{report}");
    assert_eq!(outcome(&report, "go", "resume").0, "skipped");
    assert!(!other.wait_with_output().unwrap().status.success());
}

#[test]
fn a_meeting_that_fails_says_who_is_missing_or_what_is_in_the_way() {
    let folder = Folder::new();
    let error = |job: &Job, rank| {
        let run =
            Outcome::of(job.rank(rank, &folder, "check device").env("TALLOW_JOIN_SECONDS", "1"));
        assert_eq!(run.status, 1);
        run.stderr
    };
    assert!(error(&Job::of(3), 0).contains("rank 1, rank 2 did not come within 1 s"));
    assert!(error(&Job::of(3), 1).contains("rank 0 did not answer within 1 s"));

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let job = Job { ranks: 2, port: taken.local_addr().unwrap().port() };
    assert!(error(&job, 0).contains("set TALLOW_MASTER_PORT to a free port"));
    assert!(error(&job, 1).contains("rank 0 did not answer"));
}

#[test]
fn a_rank_of_another_job_is_not_let_in() {
    let job = Job::of(2);
    let folder = Folder::new();
    let start = |rank, name| {
        let mut command = job.rank(rank, &folder, "check device");
        command.env("TORCHELASTIC_RUN_ID", name).env("TALLOW_JOIN_SECONDS", "3").spawn().unwrap()
    };
    for rank in [start(0, "one"), start(1, "other")] {
        let ended = rank.wait_with_output().unwrap();
        assert!(String::from_utf8_lossy(&ended.stderr).contains("cannot meet"));
    }
}

#[test]
fn the_scheduler_s_id_keeps_jobs_apart_unless_they_are_given_one_of_their_own() {
    let folder = Folder::new();
    let start = |variable, shared_id| {
        let job = Job::of(2);
        [0, 1].map(|rank| {
            let mut command = job.rank(rank, &folder, "check device");
            command.env("TORCHELASTIC_RUN_ID", "none").env(variable, format!("70{rank}"));
            let seconds = if shared_id == "one" { "60" } else { "3" };
            command
                .env("TALLOW_JOB_ID", shared_id)
                .env("TALLOW_JOIN_SECONDS", seconds)
                .spawn()
                .unwrap()
        })
    };
    let apart = ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"].map(|variable| start(variable, ""));
    for rank in apart.into_iter().flatten() {
        let ended = rank.wait_with_output().unwrap();
        assert!(String::from_utf8_lossy(&ended.stderr).contains("cannot meet"));
    }
    for rank in start("SLURM_JOB_ID", "one") {
        assert!(rank.wait_with_output().unwrap().status.success());
    }
}
