//! Builds the Python package, and installs it outside the checkout.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, TempDir, cmd};

use crate::peers;

/// A virtual environment that has the package, and sees PyTorch. It is removed when dropped.
pub struct Installed(TempDir);

impl Installed {
    pub fn python(&self) -> PathBuf {
        self.0.path().join("bin/python")
    }
}

/// `profile` is Cargo's.
pub fn install(sh: &Shell, profile: &str) -> Result<Installed> {
    let bin = peers::TRAINERS.install(sh)?;
    let installed = Installed(sh.create_temp_dir()?);
    let folder = installed.0.path();
    let out = folder.join("wheel");
    let manifest = "crates/tallow-python/Cargo.toml";
    cmd!(
        sh,
        "{bin}/maturin build --quiet --profile {profile} --manifest-path {manifest} --out {out}"
    )
    .run()?;
    let wheel = sh.read_dir(out)?.pop().context("maturin made no wheel")?;
    cmd!(sh, "{bin}/python -m venv --system-site-packages --without-pip {folder}").run()?;
    let python = installed.python();
    cmd!(sh, "{python} -m pip install -q --no-index {wheel}").run()?;
    Ok(installed)
}
