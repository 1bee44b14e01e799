use std::path::PathBuf;

use anyhow::{Result, ensure};
use xshell::cmd;

use super::Bench;
use super::comparison::{Case, Comparison, alternate, figures};
use crate::peers;

pub fn workload(bench @ Bench { sh, .. }: &Bench<'_>) -> Result<PathBuf> {
    let python = peers::TORCH.python(sh)?;
    bench.workload("flat", |folder| {
        Ok(cmd!(sh, "{python} xtask/peers/flat_tokens.py make {folder}").run()?)
    })
}

pub fn run(bench: &Bench<'_>) -> Result<Vec<Comparison>> {
    let Bench { sh, tallow, .. } = bench;
    let python = peers::TORCH.python(sh)?;
    let folder = workload(bench)?;
    let ours = || cmd!(sh, "{tallow} bench flat {folder} --json");
    let theirs = || cmd!(sh, "{python} xtask/peers/flat_tokens.py time {folder}");
    let [a, b] = [figures(&ours().arg("--checksum"))?, figures(&theirs().arg("--checksum"))?];
    ensure!(
        a["checksum"].is_u64() && a["checksum"] == b["checksum"],
        "the two sides read other tokens: {a}, {b}"
    );

    let rounds = alternate(&[&ours(), &ours().arg("--map-bytes=0"), &theirs()])?;
    let compare = |(name, ours): (_, &Vec<_>)| {
        let case = Case { name, peer: "np.memmap, batched", key: "tokens_per_s", unit: "tokens/s" };
        case.of(ours, case.key, &rounds[2])
    };
    let names = ["A flat token file, shuffled", "The same, with no map"];
    names.into_iter().zip(&rounds).map(compare).collect()
}
