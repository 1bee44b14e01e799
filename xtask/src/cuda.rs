//! Finds a CUDA toolkit, and builds with it.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::build::{find_program, tallow_with};
use crate::{peers, quick_nvcc};

/// With no GPU to ask, kernels are compiled for an H100's generation.
const FALLBACK_COMPUTE_CAP: &str = "90";

pub struct Toolkit {
    /// The folder that holds `bin/nvcc`.
    pub prefix: PathBuf,
}

impl Toolkit {
    pub fn find(sh: &Shell) -> Option<Self> {
        let named =
            ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"].into_iter().filter_map(|name| sh.var_os(name));
        let on_path =
            find_program(sh, "nvcc").and_then(|nvcc| Some(nvcc.parent()?.parent()?.to_owned()));
        let usual = ["/usr/local/cuda".into(), peers::folder(sh, "cuda")];
        let mut prefixes = named.map(PathBuf::from).chain(on_path).chain(usual);
        prefixes.find(|prefix| prefix.join("bin/nvcc").is_file()).map(|prefix| Self { prefix })
    }

    /// The machine's toolkit. Where it has none, ours is installed.
    pub fn install(sh: &Shell) -> Result<Self> {
        let own = peers::folder(sh, "cuda");
        if Self::find(sh).is_none_or(|toolkit| toolkit.prefix == own) {
            peers::CUDA
                .install(sh)
                .context("no CUDA toolkit was found, and none could be installed")?;
        }
        Self::find(sh).context("no CUDA toolkit was found; set CUDA_HOME")
    }

    /// Points this shell's builds and programs at the toolkit. The builds leave out candle's
    /// quantised kernels.
    pub fn enter(&self, sh: &Shell) -> Result<()> {
        let by_target = self.prefix.join(format!("targets/{}-linux", env::consts::ARCH));
        let root = if by_target.is_dir() { by_target } else { self.prefix.clone() };
        let libraries = root.join(if root.join("lib64").is_dir() { "lib64" } else { "lib" });
        sh.set_var("CUDA_ROOT", &root);
        sh.set_var("CUDA_PATH", &root);
        prepend(sh, "PATH", &self.prefix.join("bin"))?;
        // conda-forge's NCCL lies beside the toolkit's own folder.
        if self.prefix.join("lib/libnccl.so").exists() {
            prepend(sh, "LIBRARY_PATH", &self.prefix.join("lib"))?;
            prepend(sh, "LD_LIBRARY_PATH", &self.prefix.join("lib"))?;
        }
        prepend(sh, "LIBRARY_PATH", &libraries.join("stubs"))?;
        prepend(sh, "LIBRARY_PATH", &libraries)?;
        prepend(sh, "LD_LIBRARY_PATH", &libraries)?;
        if gpu(sh).is_none() && sh.var_os("CUDA_COMPUTE_CAP").is_none() {
            sh.set_var("CUDA_COMPUTE_CAP", FALLBACK_COMPUTE_CAP);
        }
        sh.set_var("NVCC", quick_nvcc::install(sh)?);
        Ok(())
    }
}

/// The first GPU that the driver lists.
pub fn gpu(sh: &Shell) -> Option<String> {
    let names = cmd!(sh, "nvidia-smi --query-gpu=name --format=csv,noheader")
        .ignore_stderr()
        .read()
        .ok()?;
    names.lines().next().map(str::to_owned)
}

/// The build that `cargo xtask check` makes on a GPU has no `nccl`, so that is linted too.
pub fn run(sh: &Shell) -> Result<()> {
    Toolkit::install(sh)?.enter(sh)?;
    let tallow = tallow_with(sh, &["nccl"]).context("the build needs NCCL beside the toolkit")?;
    for features in ["nccl", "cuda"] {
        cmd!(sh, "cargo clippy --profile quick --locked --package tallow --no-default-features --features {features} -- -D warnings")
            .run()?;
    }
    eprintln!("built {}", tallow.display());
    Ok(())
}

/// Puts a folder first in a search path.
pub fn prepend(sh: &Shell, name: &str, folder: &Path) -> Result<()> {
    let rest = sh.var_os(name).filter(|rest| !rest.is_empty());
    sh.set_var(
        name,
        env::join_paths(
            [folder.to_owned()].into_iter().chain(rest.iter().flat_map(env::split_paths)),
        )?,
    );
    Ok(())
}
