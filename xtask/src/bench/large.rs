//! Data of a real size: past 4 GiB, and from a cold disk.

use std::path::PathBuf;

use anyhow::Result;
use xshell::cmd;

use super::comparison::{Case, Comparison, alternate};
use super::{Bench, cells};
use crate::peers;

/// 6 GiB of 16-bit ids.
const TOKENS: u64 = 3 << 30;
/// So many copies of the screen of `cells` make a store of over 4 GiB.
const SCREENS: usize = 7;

pub fn run(bench: &Bench<'_>) -> Result<Vec<Comparison>> {
    let mut comparisons = tokens(bench)?;
    comparisons.push(screen(bench)?);
    Ok(comparisons)
}

fn tokens(bench @ Bench { sh, tallow, .. }: &Bench<'_>) -> Result<Vec<Comparison>> {
    let python = peers::TORCH.python(sh)?;
    let count = TOKENS.to_string();
    let folder = bench.workload("flat-large", |folder| {
        Ok(cmd!(sh, "{python} xtask/peers/flat_tokens.py make {folder} --tokens {count}").run()?)
    })?;
    let ours = || cmd!(sh, "{tallow} bench flat {folder} --json");
    let theirs = cmd!(sh, "{python} xtask/peers/flat_tokens.py time {folder}");
    // An earlier run's cold rounds have left the file out of the page cache.
    theirs.read()?;
    let name = "A flat token file of 6 GiB";
    let case = Case { name, peer: "np.memmap, batched", key: "tokens_per_s", unit: "tokens/s" };
    let warm = case.compare(&ours(), &theirs)?;

    let rounds = alternate(&[&bench.timed(Some(&folder), ours().arg("--batches=100"))])?;
    let name = "What 100 batches of it read from a cold disk";
    let case = Case { name, peer: "The bytes in them", key: "used_bytes", unit: "bytes" };
    Ok(vec![warm, case.of(&rounds[0], "disk_bytes", &rounds[0])?])
}

fn screen(bench @ Bench { sh, tallow, .. }: &Bench<'_>) -> Result<Comparison> {
    let small = cells::prepared(bench)?;
    let source = cells::workload(bench)?.join("screen.h5ad");
    let large = bench.workload("cells-large", |folder| {
        let copies: Vec<PathBuf> =
            (0..SCREENS).map(|copy| folder.join(format!("{copy}.h5ad"))).collect();
        for copy in &copies {
            std::os::unix::fs::symlink(&source, copy)?;
        }
        Ok(cmd!(sh, "{tallow} cells prepare {copies...} --out {folder}/screen.store").run()?)
    })?;
    let ours = |folder| cmd!(sh, "{tallow} bench cells {folder} --json");
    // The benchmarks before this one may have pushed the stores out of the page cache.
    for folder in [&large, &small] {
        ours(folder).read()?;
    }
    let name = "Cell batches from a store of 5 GB";
    let case = Case { name, peer: "One of 0.7 GB", key: "cells_per_s", unit: "cells/s" };
    case.compare(&ours(&large), &ours(&small))
}
