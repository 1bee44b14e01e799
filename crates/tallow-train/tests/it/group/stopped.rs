//! A rank that neither answers nor dies. The ranks are copies of this program.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tallow_train::{Group, Termination};

const TEST: &str = "group::stopped::a_stopped_rank_is_named_and_sigterm_then_ends_rank_0";
const IS_RANK: &str = "TALLOW_TEST_IS_RANK";

fn be_a_rank() {
    env_logger::Builder::new().filter_level(log::LevelFilter::Warn).init();
    let termination = Termination::watch().unwrap();
    let group = Group::join().unwrap();
    eprintln!("joined");
    if group.shard().rank() == 2 {
        kill_process(rustix::process::getpid(), Signal::STOP).unwrap();
        // The signal may go to another thread, and stop this one only a moment later.
        std::thread::sleep(Duration::from_secs(90));
    }
    termination.is_requested(&group).unwrap();
}

fn start(rank: usize, port: u16) -> Child {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([TEST, "--exact", "--nocapture"]).env_clear().env(IS_RANK, "1");
    command.env("RANK", rank.to_string()).env("WORLD_SIZE", "3");
    command.env("MASTER_ADDR", "127.0.0.1").env("TALLOW_MASTER_PORT", port.to_string());
    command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
}

#[test]
fn a_stopped_rank_is_named_and_sigterm_then_ends_rank_0() {
    if std::env::var_os(IS_RANK).is_some() {
        return be_a_rank();
    }
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut ranks = [0, 1, 2].map(|rank| start(rank, port));
    let mut lines = BufReader::new(ranks[0].stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line == "joined"));
    kill_process(Pid::from_child(&ranks[0]), Signal::TERM).unwrap();

    let signalled = Instant::now();
    while ranks[0].try_wait().unwrap().is_none() && signalled.elapsed() < Duration::from_secs(60) {
        std::thread::sleep(Duration::from_millis(50));
    }
    for rank in &mut ranks {
        rank.kill().unwrap();
        rank.wait().unwrap();
    }
    let said = Vec::from_iter(lines).join("\n");
    assert!(said.contains("rank 2 has not answered for 10 s"), "{said}");
    assert!(said.contains("rank 2 is lost") && said.contains("SIGTERM"), "{said}");
}
