//! A folder that checks and times a GPU on a machine with no Rust and no network.
//!
//! It holds the programs, compressed, and the Python beside this file, which runs them there.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::build::target_dir;
use crate::cuda::Toolkit;

const MOST_MEBIBYTES: u64 = 48;
/// candle's kernels are kept as PTX, which the driver compiles for this generation or any later one.
const COMPUTE_CAP: &str = "80";

/// Each with its name in the kit.
const SCRIPTS: &[(&str, &str)] = &[
    ("xtask/src/gpu_kit/run.py", "run"),
    ("xtask/src/gpu_kit/libraries.py", "libraries.py"),
    ("xtask/src/gpu_kit/machine.py", "machine.py"),
    ("xtask/src/gpu_kit/stages.py", "stages.py"),
    ("xtask/src/gpu_kit/table.py", "table.py"),
    ("xtask/peers/gpt.py", "gpt.py"),
];

const TALLOW: &str = "build --package tallow --no-default-features --features";
const OPERATIONS_TESTS: &str = "test --no-run --package tallow-ops --test it --features";

/// Built for CUDA.
pub struct Programs {
    pub tallow: PathBuf,
    /// A program that is linked with NCCL does not start without it, so this one is apart.
    pub tallow_with_nccl: PathBuf,
    /// The integration tests of `tallow-ops`.
    pub operations_tests: PathBuf,
}

pub fn run(sh: &Shell) -> Result<()> {
    sh.set_var("CUDA_COMPUTE_CAP", COMPUTE_CAP);
    Toolkit::install(sh)?.enter(sh)?;
    let built = sh.create_temp_dir()?;
    let programs = Programs {
        tallow: build(sh, TALLOW, "cuda", built.path().join("cuda"))?,
        tallow_with_nccl: build(sh, TALLOW, "nccl", built.path().join("nccl"))?,
        operations_tests: build(sh, OPERATIONS_TESTS, "cuda", built.path().join("tests"))?,
    };
    let folder = target_dir(sh).join("gpu-kit");
    write(sh, &programs, &folder)?;

    let mut bytes = 0;
    for file in sh.read_dir(&folder)? {
        bytes += file.metadata()?.len();
    }
    let size = format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20));
    ensure!(
        bytes < MOST_MEBIBYTES << 20,
        "the kit takes {size}, and must stay under {MOST_MEBIBYTES}"
    );
    eprintln!("wrote {} ({size}); copy it to a GPU machine, and there: run OUT", folder.display());
    Ok(())
}

pub fn write(sh: &Shell, programs: &Programs, folder: &Path) -> Result<()> {
    sh.remove_path(folder)?;
    sh.create_dir(folder)?;
    let named = [
        (&programs.tallow, "tallow"),
        (&programs.tallow_with_nccl, "tallow-nccl"),
        (&programs.operations_tests, "operations-tests"),
    ];
    for (program, name) in named {
        let stripped = folder.join(name);
        cmd!(sh, "strip -o {stripped} {program}").quiet().run()?;
        cmd!(sh, "gzip --no-name {stripped}").quiet().run()?;
    }
    for (source, name) in SCRIPTS {
        sh.copy_file(source, folder.join(name))?;
    }
    Ok(())
}

/// Copies the program to `copy`, since the next build may take its place, and gives that.
fn build(sh: &Shell, command: &str, feature: &str, copy: PathBuf) -> Result<PathBuf> {
    let words = command.split(' ');
    let cargo = cmd!(sh, "cargo {words...} {feature} --release --locked");
    let messages = cargo.arg("--message-format=json-render-diagnostics").read()?;
    let program = messages.lines().rev().find_map(|line| {
        let message: Value = serde_json::from_str(line).ok()?;
        Some(PathBuf::from(message["executable"].as_str()?))
    });
    sh.copy_file(program.with_context(|| format!("`cargo {command}` built no program"))?, &copy)?;
    Ok(copy)
}
