//! CI's stage `cuda`: one unoptimised build for CUDA and NCCL, which is tested on the emulator.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::build::{copy_aside, target_dir};
use crate::cuda::Toolkit;
use crate::emulate;

/// With their default features, these ask of their dependencies what `cargo test --workspace` does.
/// So only candle and what uses it are compiled again.
const PACKAGES: &[&str] = &[
    "--package=conformance-driver",
    "--package=tallow",
    "--package=tallow-check",
    "--package=tallow-emulator",
    "--package=tallow-examples",
    "--package=tallow-loader",
    "--package=tallow-ops",
    "--package=tallow-train",
];

const FEATURES: &str = "conformance-driver/cuda,tallow/nccl,tallow-examples/nccl,\
    tallow-loader/cuda,tallow-ops/cuda,tallow-train/nccl";

/// The crates whose tests use a device.
const TESTED: &[&str] = &["tallow-check", "tallow-loader", "tallow-ops", "tallow-train"];

pub struct Build {
    /// A shell that is in the toolkit and on the emulator.
    pub shell: Shell,
    /// The folder that holds `tallow`, `conformance-driver` and the examples.
    pub programs: PathBuf,
    tests: Vec<Test>,
}

impl Build {
    /// The program of a crate's `tests/it`.
    pub fn integration_tests(&self, package: &str) -> Result<PathBuf> {
        let is_it = |test: &&Test| {
            let name = test.program.file_name().unwrap_or_default().to_string_lossy();
            test.crate_folder.ends_with(package) && name.starts_with("it-")
        };
        let test = self.tests.iter().find(is_it);
        Ok(test.with_context(|| format!("the tests of {package} were not built"))?.program.clone())
    }
}

struct Test {
    program: PathBuf,
    crate_folder: PathBuf,
}

pub fn run(sh: &Shell) -> Result<()> {
    let Build { shell: sh, programs, tests } = build(sh)?;
    for Test { program, crate_folder } in tests {
        let _folder = sh.push_dir(&crate_folder);
        cmd!(sh, "{program}").env("CARGO_MANIFEST_DIR", &crate_folder).run()?;
    }
    let reports = target_dir(&sh).join("cuda/check");
    cmd!(sh, "{programs}/tallow check --device cuda --steps 3 --out {reports}").run()?;
    let lint = cmd!(sh, "cargo clippy --locked {PACKAGES...} --features {FEATURES} --all-targets");
    Ok(lint.args(["--", "-D", "warnings"]).run()?)
}

/// It uses the usual target folder, and moves the programs aside so that none is taken for the
/// CPU's. The caller's shell is left as it is.
pub fn build(sh: &Shell) -> Result<Build> {
    let sh = sh.clone();
    Toolkit::install(&sh)?.enter(&sh)?;
    let cargo =
        cmd!(sh, "cargo build --locked {PACKAGES...} --features {FEATURES} --lib --bins --tests");
    let messages = cargo.arg("--message-format=json-render-diagnostics").read()?;

    let programs = target_dir(&sh).join("cuda/debug");
    let mut tests = Vec::new();
    for line in messages.lines() {
        let artifact: Value = serde_json::from_str(line)?;
        let Some(program) = artifact["executable"].as_str().map(Path::new) else { continue };
        let manifest = Path::new(artifact["manifest_path"].as_str().unwrap_or_default());
        let crate_folder = manifest.parent().context("cargo names no manifest")?;
        if artifact["profile"]["test"] != true {
            copy_aside(&sh, program, &programs.join(program.file_name().unwrap_or_default()))?;
            sh.remove_path(program)?;
        } else if TESTED.iter().any(|name| crate_folder.ends_with(name)) {
            tests.push(Test { program: program.into(), crate_folder: crate_folder.into() });
        }
    }
    ensure!(tests.len() >= TESTED.len(), "cargo did not build the tests of all of {TESTED:?}");
    tests.sort_by(|a, b| a.crate_folder.cmp(&b.crate_folder));
    emulate::enter_as_built(&sh)?;
    Ok(Build { shell: sh, programs, tests })
}
