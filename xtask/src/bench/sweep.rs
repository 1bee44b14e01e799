//! The commands and calls that have no peer, each beside a copy of the same bytes.

use anyhow::Result;
use xshell::cmd;

use super::Bench;
use crate::wheel;

pub fn run(bench: &Bench<'_>) -> Result<String> {
    let Bench { sh, tallow, .. } = bench;
    let installed = wheel::install(sh, "release")?;
    let python = installed.python();
    let inputs = |scale: &str| {
        bench.workload(&format!("sweep-{scale}"), |folder| {
            let make = cmd!(sh, "{python} xtask/peers/sweep_inputs.py {tallow} {folder} {scale}");
            Ok(make.env_remove("MLFLOW_TRACKING_URI").run()?)
        })
    };
    let small = inputs("1")?;
    let large = inputs("100")?;
    Ok(cmd!(sh, "{python} xtask/peers/sweep.py {tallow} {small} {large}").read()? + "\n")
}
