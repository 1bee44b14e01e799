//! The outside programs that Tallow is tested and measured against, installed under `target/peers`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::build::find_program;

pub struct Environment {
    name: &'static str,
    /// From conda-forge. With none, the environment is a Python venv.
    conda: &'static [&'static str],
    pip: &'static [&'static str],
}

pub const TENSORFLOW: Environment =
    Environment { name: "tensorflow", conda: &[], pip: &["tensorflow-cpu==2.22.*"] };

pub const LINT: Environment =
    Environment { name: "lint", conda: &[], pip: &["ruff==0.17.*", "mypy==2.5.*"] };

pub const CUDA: Environment = Environment {
    name: "cuda",
    conda: &[
        "cuda-version=13.0",
        "cuda-nvcc-impl",
        "cuda-cudart-dev",
        "cuda-driver-dev",
        "cuda-nvrtc-dev",
        "libcublas-dev",
        "libcurand-dev",
    ],
    pip: &[],
};

pub fn folder(sh: &Shell, name: &str) -> PathBuf {
    sh.current_dir().join("target/peers").join(name)
}

impl Environment {
    /// Installs what is not there yet, and gives the environment's `bin`.
    pub fn install(&self, sh: &Shell) -> Result<PathBuf> {
        let Self { name, conda, pip } = *self;
        let prefix = folder(sh, name);
        let (stamp, wanted) = (prefix.join("installed.txt"), [conda, pip].concat().join("\n"));
        if sh.read_file(&stamp).ok().as_ref() != Some(&wanted) {
            sh.remove_path(&prefix)?;
            if conda.is_empty() {
                let python = require(sh, "python3", "python3-venv")?;
                cmd!(sh, "{python} -m venv {prefix}").run()?;
            } else {
                let micromamba = find_program(sh, "micromamba").with_context(|| {
                    format!("{name} comes from conda-forge: put micromamba on PATH")
                })?;
                cmd!(sh, "{micromamba} create -q -y -p {prefix} -c conda-forge {conda...}")
                    .run()?;
            }
            if !pip.is_empty() {
                cmd!(sh, "{prefix}/bin/python -m pip install -q {pip...}").run()?;
            }
            sh.write_file(stamp, wanted)?;
        }
        Ok(prefix.join("bin"))
    }

    pub fn python(&self, sh: &Shell) -> Result<PathBuf> {
        Ok(self.install(sh)?.join("python"))
    }
}

/// A program that comes from the system.
pub fn require(sh: &Shell, program: &str, debian_package: &str) -> Result<PathBuf> {
    find_program(sh, program)
        .with_context(|| format!("{program} is missing; Debian has it in {debian_package}"))
}
