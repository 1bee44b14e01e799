//! Builds the `tallow` binary.

use std::path::{Path, PathBuf};
use std::process::{self, Command, ExitCode};

use anyhow::Result;
use xshell::{Cmd, Shell, cmd};

pub fn target_dir(sh: &Shell) -> PathBuf {
    sh.current_dir().join(sh.var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// The first check's build, without Parquet, Arrow, archives, codecs and object storage, which are slow to compile.
pub fn tallow(sh: &Shell) -> Result<PathBuf> {
    tallow_with(sh, &["check"])
}

/// In the profile `quick`, which leaves the tokenizer and the network unoptimised.
pub fn tallow_with(sh: &Shell, features: &[&str]) -> Result<PathBuf> {
    let features = features.join(",");
    cmd!(sh, "cargo build --profile quick --locked --package tallow --no-default-features --features {features}").quiet().run()?;
    Ok(target_dir(sh).join("quick/tallow"))
}

/// What `cargo install` gives users.
pub fn release(sh: &Shell) -> Result<PathBuf> {
    cmd!(sh, "cargo build --release --locked --package tallow").quiet().run()?;
    Ok(target_dir(sh).join("release/tallow"))
}

/// Copies a program or library without disturbing a process that is running the earlier copy.
pub fn copy_aside(sh: &Shell, from: &Path, to: &Path) -> Result<()> {
    let partial = to.with_extension(format!("partial-{}", process::id()));
    if let Some(folder) = to.parent() {
        sh.create_dir(folder)?;
    }
    sh.copy_file(from, &partial)?;
    Ok(std::fs::rename(partial, to)?)
}

/// Relative paths are the caller's, and so is the exit status.
pub fn run_for_caller(command: Cmd<'_>) -> Result<ExitCode> {
    let status = Command::from(command).current_dir(std::env::current_dir()?).status()?;
    Ok(ExitCode::from(status.code().map_or(1, |code| code as u8)))
}

/// The program's path, if it is on `PATH`.
pub fn find_program(sh: &Shell, name: &str) -> Option<PathBuf> {
    let path = sh.var_os("PATH")?;
    std::env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.is_file())
}
