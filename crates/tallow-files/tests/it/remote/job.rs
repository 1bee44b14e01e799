//! A process that uses object storage. Settings and keys are variables, so each test needs its own.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tallow_files::{PathContext, StoredFile};

use super::server::{Reply, Server};

/// A job reads an object in pieces of this size, with a request for each.
pub const PIECE_BYTES: usize = 32 << 10;
const PIECES: usize = 8;
pub const KEYS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "given"), ("AWS_SECRET_ACCESS_KEY", "secret")];

pub fn contents() -> Vec<u8> {
    (0..PIECES * PIECE_BYTES).map(|at| (at % 251) as u8).collect()
}

pub struct Job {
    home: tempfile::TempDir,
    command: Command,
}

impl Job {
    /// It has no keys. The endpoint and the lookup of the machine's role are both on loopback.
    pub fn new(server: &Server) -> Self {
        let home = tempfile::tempdir().unwrap();
        let no_role = Server::start(|_| Reply::new(404, ""));
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "remote::job::process", "--nocapture"]).env_clear();
        command.env("HOME", home.path()).env("PATH", home.path());
        command.env("AWS_ENDPOINT_URL", &server.address);
        command.env("AWS_METADATA_ENDPOINT", no_role.address);
        command.env("TALLOW_REMOTE_CACHE", "0").env("TALLOW_REMOTE_PATIENCE", "20s");
        Self { home, command }
    }

    pub fn with<'a>(mut self, variables: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        self.command.envs(variables);
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    /// Gives a count of the bytes or files, or the error.
    pub fn run(&mut self, task: &str, url: &str) -> String {
        self.command.env("TASK", task).env("URL", url).stdout(Stdio::null());
        let mut child = self.command.spawn().unwrap();
        let start = Instant::now();
        while child.try_wait().unwrap().is_none() && start.elapsed() < Duration::from_secs(60) {
            std::thread::sleep(Duration::from_millis(10));
        }
        child.kill().unwrap();
        assert!(child.wait().unwrap().success(), "the job hung or panicked");
        std::fs::read_to_string(self.path("outcome")).unwrap()
    }

    #[track_caller]
    pub fn reads(&mut self, url: &str) {
        assert_eq!(self.run("read", url), contents().len().to_string());
    }

    #[track_caller]
    pub fn fails(&mut self, url: &str, with: &str) {
        let outcome = self.run("read", url);
        assert!(outcome.contains(with) && !outcome.contains("hush"), "{outcome}");
    }
}

/// What a [`Job`] runs. As a test it does nothing.
#[test]
fn process() {
    let [Ok(task), Ok(url), Ok(home)] = ["TASK", "URL", "HOME"].map(std::env::var) else { return };
    let url = Path::new(&url);
    let own_file = Path::new(&home).join("outcome");
    let outcome = match task.as_str() {
        "read" => read(url),
        "list" => tallow_files::list(url).map(|files| files.len()),
        "write" => {
            std::fs::write(&own_file, "bytes").unwrap();
            tallow_files::copy(&StoredFile::open(&own_file).unwrap(), url).map(|()| 1)
        }
        "clean" => tallow_files::remove_unfinished_copies(url).map(|()| 1),
        _ => return,
    };
    let text = outcome.map_or_else(|error| error.to_string(), |count| count.to_string());
    std::fs::write(own_file, text).unwrap();
}

fn read(url: &Path) -> Result<usize, tallow_files::Error> {
    let file = StoredFile::open(url)?;
    let mut bytes = vec![0; file.size() as usize];
    for (number, piece) in bytes.chunks_mut(PIECE_BYTES).enumerate() {
        file.read_at((number * PIECE_BYTES) as u64, piece).at(url, "read")?;
    }
    assert!(contents().starts_with(&bytes));
    Ok(bytes.len())
}
