use std::path::PathBuf;

use anyhow::{Result, ensure};
use xshell::cmd;

use super::Bench;
use super::comparison::{Case, Comparison, figures};
use crate::peers;

/// Each workload's name, its folder, and the flags that make it and that the peer reads it with.
const WORKLOADS: [(&str, &str, &[&str]); 4] = [
    ("Token batches, shuffled", "tokens", &[]),
    ("The same, vocabulary of 50,000", "tokens-50000", &["--vocab", "50000"]),
    ("The same, gzip shards", "tokens-gzip", &["--gzip"]),
    ("The same, records of 65 tokens", "tokens-short", &["--length=65", "--records=1048576"]),
];

pub fn workload(bench: &Bench<'_>, name: &str, flags: &[&str]) -> Result<PathBuf> {
    let sh = bench.sh;
    let python = peers::TENSORFLOW.python(bench.sh)?;
    bench.workload(name, |folder| {
        Ok(cmd!(sh, "{python} xtask/peers/tokens.py make {folder} {flags...}").run()?)
    })
}

pub fn run(bench: &Bench<'_>) -> Result<Vec<Comparison>> {
    let Bench { sh, tallow, .. } = bench;
    let python = peers::TENSORFLOW.python(sh)?;
    let compare = |(name, folder, flags): (&str, &str, &[&str])| {
        let folder = workload(bench, folder, flags)?;
        let ours = || cmd!(sh, "{tallow} bench tokens {folder} --json");
        let theirs =
            || cmd!(sh, "{python} xtask/peers/tokens.py time {folder} --batched-parse {flags...}");
        let [a, b] = [figures(&ours().arg("--checksum"))?, figures(&theirs().arg("--checksum"))?];
        ensure!(
            a["checksum"].is_u64() && a["checksum"] == b["checksum"],
            "the two sides read other tokens: {a}, {b}"
        );
        Case { name, peer: "tf.data, batched parse", key: "tokens_per_s", unit: "tokens/s" }
            .compare(&ours(), &theirs())
    };
    WORKLOADS.into_iter().map(compare).collect()
}
