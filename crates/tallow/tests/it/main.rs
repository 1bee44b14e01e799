//! The `tallow` command, as scripts use it.

mod cells;
mod changes;
mod check;
mod comparing;
mod device;
mod endings;
mod faults;
mod go;
mod limits;
mod planted;
mod ranks;
mod reading;
mod records;
mod released;
mod runs;
mod scenes;
mod shape;
mod smi;
mod tokens;
mod untidy;
mod writers;

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tallow_tfrecord::{Compression, Example, Values, Writer};

/// An empty folder in which commands run.
struct Folder(tempfile::TempDir);

struct Outcome {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        tallow_files::write_atomically(self.path(name), bytes.as_ref()).unwrap();
    }

    /// Bare 16-bit ids.
    fn write_ids(&self, name: &str, ids: impl IntoIterator<Item = u16>) {
        self.write(name, Vec::from_iter(ids.into_iter().flat_map(u16::to_le_bytes)));
    }

    fn write_shard(
        &self,
        name: &str,
        compression: Compression,
        records: impl IntoIterator<Item = Vec<i64>>,
    ) {
        let mut writer = Writer::create(self.path(name), compression).unwrap();
        for ids in records {
            writer
                .write(&Example::from_iter([("input_ids", Values::Int64(ids))]).encode())
                .unwrap();
        }
        writer.finish().unwrap();
    }

    /// With none of the caller's variables, so that no test can reach a real server.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tallow"));
        command.args(line.split_whitespace()).current_dir(self.0.path());
        command.env_clear().env("TALLOW_CACHE", self.path("cache"));
        command
    }

    fn run(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command(line))
    }

    /// After a line of shell, such as `ulimit -n 256`.
    fn command_under(&self, shell: &str, line: &str) -> Command {
        let mut command = Command::new("/bin/sh");
        let script = format!("{shell} && exec \"$0\" {line}");
        command.args(["-c", &script, env!("CARGO_BIN_EXE_tallow")]).current_dir(self.0.path());
        command.env_clear().env("TALLOW_CACHE", self.path("cache"));
        command
    }

    fn run_under(&self, shell: &str, line: &str) -> Outcome {
        Outcome::of(&mut self.command_under(shell, line))
    }

    /// The JSON lines of a command that must succeed.
    fn json(&self, line: &str) -> Vec<Value> {
        let outcome = self.run(&format!("{line} --json"));
        assert_eq!(outcome.status, 0, "{line}: {}", outcome.stderr);
        outcome.json()
    }

    #[track_caller]
    fn fails(&self, line: &str, status: i32, message: &str) {
        let outcome = self.run(line);
        assert!(
            outcome.status == status && outcome.stderr.contains(message),
            "{line}: {} {}",
            outcome.status,
            outcome.stderr
        );
    }
}

impl Outcome {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code().unwrap_or(-1), stdout, stderr }
    }

    fn json(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
