//! Builds the `tallow` binary.

use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

pub fn target_dir(sh: &Shell) -> PathBuf {
    sh.current_dir().join(sh.var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// The release build, without Parquet, Arrow, archives, codecs and object storage, which are slow to compile.
pub fn tallow(sh: &Shell) -> Result<PathBuf> {
    tallow_with(sh, &["check"])
}

pub fn tallow_with(sh: &Shell, features: &[&str]) -> Result<PathBuf> {
    let features = features.join(",");
    cmd!(sh, "cargo build --release --locked --package tallow --no-default-features --features {features}").quiet().run()?;
    Ok(target_dir(sh).join("release/tallow"))
}

/// The program's path, if it is on `PATH`.
pub fn find_program(sh: &Shell, name: &str) -> Option<PathBuf> {
    let path = sh.var_os("PATH")?;
    std::env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.is_file())
}
