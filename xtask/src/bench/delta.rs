use std::path::PathBuf;

use anyhow::{Result, ensure};
use xshell::cmd;

use super::Bench;
use super::comparison::{Case, Comparison, figures};
use crate::peers;

/// Each workload's name, its K, its subset, and the peer.
const WORKLOADS: [(&str, &str, &str, &str); 4] = [
    ("Delta statistics", "300", "1000", "numba"),
    ("The same, K = 30", "30", "1000", "numba"),
    ("The same, all 5,000 genes", "300", "5000", "numba"),
    ("The same, beside the dense matrix", "300", "1000", "torch"),
];

pub fn workload(bench @ Bench { sh, tallow, .. }: &Bench<'_>, top_k: &str) -> Result<PathBuf> {
    let python = peers::TORCH.python(sh)?;
    bench.workload(&format!("delta-{top_k}"), |folder| {
        cmd!(sh, "{python} xtask/peers/delta.py make {folder} --top-k {top_k}").run()?;
        Ok(cmd!(sh, "{tallow} delta import {folder} --out {folder}/cache").run()?)
    })
}

pub fn run(bench: &Bench<'_>) -> Result<Vec<Comparison>> {
    let Bench { sh, tallow, .. } = bench;
    let python = peers::TORCH.python(sh)?;
    let compare = |(name, top_k, subset, peer): (&str, &str, &str, &str)| {
        let folder = workload(bench, top_k)?;
        let agreement = figures(&cmd!(
            sh,
            "{python} xtask/peers/delta.py compare {folder} --subset {subset} --tallow {tallow}"
        ))?;
        ensure!(
            agreement["largest_error"].as_f64().is_some_and(|error| error < 1e-5),
            "the statistics differ: {agreement}"
        );
        // The slow cases take fewer batches, on both sides. The result is a rate either way.
        let batches = if (subset, peer) == ("1000", "numba") { "20" } else { "4" };
        let ours = cmd!(
            sh,
            "{tallow} bench delta {folder}/cache --subset {subset} --batches {batches} --json"
        );
        let theirs = cmd!(
            sh,
            "{python} xtask/peers/delta.py time {folder} --subset {subset} --batches {batches} --peer {peer}"
        );
        let peer = if peer == "torch" { "PyTorch" } else { peer };
        Case { name, peer, key: "pairs_per_s", unit: "pairs/s" }.compare(&ours, &theirs)
    };
    let mut comparisons = WORKLOADS.into_iter().map(compare).collect::<Result<Vec<_>>>()?;
    let _avx2_only = sh.push_env("TALLOW_BENCH_NO_AVX512", "1");
    comparisons.push(compare(("Delta statistics without AVX-512", "300", "1000", "numba"))?);
    Ok(comparisons)
}
