//! The outside programs that Tallow is tested and measured against, installed under `target/peers`.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use crate::build::find_program;

pub struct Environment {
    name: &'static str,
    /// From conda-forge. With none, the environment is a Python venv.
    conda: &'static [&'static str],
    pip: &'static [&'static str],
}

pub const TENSORFLOW: Environment =
    Environment { name: "tensorflow", conda: &[], pip: &["tensorflow-cpu==2.22.*"] };

pub const TENSORBOARD: Environment =
    Environment { name: "tensorboard", conda: &[], pip: &["tensorboard==2.22.*"] };

pub const MLFLOW: Environment =
    Environment { name: "mlflow", conda: &[], pip: &["mlflow==3.18.*"] };

/// PyTorch comes from conda-forge, since PyPI's brings gigabytes of CUDA.
pub const TORCH: Environment = Environment {
    name: "torch",
    conda: &["python=3.12", "pytorch-cpu=2.13", "numba=0.68", "pillow=12", "pip"],
    pip: &[
        "opencv-python-headless==5.*",
        "anndata==0.13.*",
        "safetensors==0.8.*",
        "pycolmap==4.2.*",
    ],
};

/// What builds the wheel, the trainers that take its loaders, and Hugging Face's libraries.
pub const TRAINERS: Environment = Environment {
    name: "trainers",
    conda: &["python=3.12", "pytorch-cpu=2.13", "pip"],
    pip: &[
        "maturin==1.17.*",
        "lightning==2.6.*",
        "torchdata==0.11.*",
        "mypy==2.5.*",
        "pillow==12.*",
        "transformers==5.27.*",
        "peft==0.22.*",
        "accelerate==1.16.*",
        "datasets==5.2.*",
        "anndata==0.13.*",
    ],
};

pub const SCANPY: Environment = Environment {
    name: "scanpy",
    conda: &["python=3.12", "pip"],
    pip: &["anndata==0.13.*", "scanpy==1.12.*", "hdf5plugin==7.*", "annbatch[zarrs]==0.3.*"],
};

pub const SEAWEEDFS: Environment = Environment {
    name: "seaweedfs",
    conda: &["python=3.12", "seaweedfs=4.18", "pip"],
    pip: &["boto3==1.*", "numpy==2.*", "trustme==1.*"],
};

pub const LITDATA: Environment = Environment {
    name: "litdata",
    conda: &["python=3.12", "pytorch-cpu=2.13", "torchvision", "pip"],
    pip: &["litdata==0.2.*"],
};

pub const SGFMILL: Environment =
    Environment { name: "sgfmill", conda: &[], pip: &["sgfmill==1.1.*"] };

pub const LINT: Environment =
    Environment { name: "lint", conda: &[], pip: &["ruff==0.17.*", "mypy==2.5.*"] };

/// Only the client: it drives the system's Chromium.
pub const BROWSER: Environment =
    Environment { name: "browser", conda: &[], pip: &["playwright==1.66.*"] };

pub const ACTIONLINT: Environment =
    Environment { name: "actionlint", conda: &["actionlint=1.7"], pip: &[] };

pub const CARGO_DENY: Environment =
    Environment { name: "cargo-deny", conda: &["cargo-deny=0.19"], pip: &[] };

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
        "nccl",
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
        let stamp = prefix.join("installed.txt");
        let wanted = [conda, pip].concat().join("\n");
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

pub fn require_mpi(sh: &Shell) -> Result<()> {
    require(sh, "mpicc", "libopenmpi-dev, beside openmpi-bin and libclang-dev").map(drop)
}

/// A script that prints its server's address, and stops the server when its input ends.
pub struct Server {
    child: Child,
    pub address: String,
}

impl Server {
    pub fn start(script: Cmd<'_>) -> Result<Self> {
        let mut child =
            Command::from(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let line = child.stdout.take().and_then(|output| BufReader::new(output).lines().next());
        Ok(Self { child, address: line.context("the server did not start")?? })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.child.wait();
    }
}
