//! Runs the CUDA build on `xtask/emulator`, in place of a GPU.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use xshell::{Shell, cmd};

use crate::build::{self, copy_aside, target_dir};
use crate::cuda::{self, Toolkit};

/// The emulator is one library, under all of these names.
const LIBRARY_NAMES: &[&str] = &[
    "libcuda.so.1",
    "libcuda.so",
    "libcublas.so.13",
    "libcublasLt.so.13",
    "libcurand.so.10",
    "libnvidia-ml.so.1",
    "libnvidia-ml.so",
    "libnccl.so.2",
];

/// What [`Toolkit::enter`] and [`enter`] set.
const VARIABLES: &[&str] = &[
    "CUDA_ROOT",
    "CUDA_PATH",
    "CUDA_COMPUTE_CAP",
    "NVCC",
    "PATH",
    "LIBRARY_PATH",
    "LD_LIBRARY_PATH",
];

pub fn run(sh: &Shell, arguments: &[String]) -> Result<ExitCode> {
    let words: Vec<&str> = arguments.iter().map(String::as_str).collect();
    match words.as_slice() {
        ["--env"] => print_environment(sh),
        ["--count", "--", rest @ ..] => count(sh, rest),
        ["--", rest @ ..] => {
            let tallow = tallow(sh)?;
            build::run_for_caller(cmd!(sh, "{tallow} {rest...}"))
        }
        _ => {
            eprintln!("usage: cargo xtask emulate [--count] -- ARGUMENT…, or emulate --env");
            Ok(ExitCode::from(2))
        }
    }
}

/// Builds the emulator, and makes this shell's programs run on it. Enter the toolkit first, so that
/// the emulator comes ahead of its libraries.
pub fn enter(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo build --locked --package tallow-emulator").quiet().run()?;
    enter_as_built(sh)
}

/// As [`enter`], after a debug build that had the emulator in it.
pub fn enter_as_built(sh: &Shell) -> Result<()> {
    let file = "libtallow_emulator.so";
    let folder = target_dir(sh).join("cuda/emulator");
    copy_aside(sh, &target_dir(sh).join("debug").join(file), &folder.join(file))?;
    for name in LIBRARY_NAMES {
        if !folder.join(name).exists() {
            std::os::unix::fs::symlink(file, folder.join(name))?;
        }
    }
    cuda::prepend(sh, "LD_LIBRARY_PATH", &folder)
}

/// Enters the toolkit and the emulator, and builds the same program as for a card.
fn tallow(sh: &Shell) -> Result<PathBuf> {
    Toolkit::install(sh)?.enter(sh)?;
    enter(sh)?;
    build::tallow_with(sh, &["cuda"])
}

fn print_environment(sh: &Shell) -> Result<ExitCode> {
    Toolkit::install(sh)?.enter(sh)?;
    enter(sh)?;
    for name in VARIABLES {
        if let Ok(value) = sh.var(name) {
            println!("export {name}='{}'", value.replace('\'', r"'\''"));
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn count(sh: &Shell, arguments: &[&str]) -> Result<ExitCode> {
    let tallow = tallow(sh)?;
    let folder = sh.create_temp_dir()?;
    let file = folder.path().join("step.json");
    let command = cmd!(sh, "{tallow} {arguments...}").env("TALLOW_EMULATOR_COUNT", &file);
    let status = build::run_for_caller(command)?;
    if status != ExitCode::SUCCESS {
        return Ok(status);
    }
    if !file.exists() {
        bail!("no training step was seen: the command must take two optimizer steps on CUDA");
    }
    println!("{}", sh.read_file(file).context("the counts cannot be read")?.trim_end());
    Ok(ExitCode::SUCCESS)
}
