use std::path::PathBuf;

use anyhow::{Result, ensure};
use xshell::cmd;

use super::Bench;
use super::comparison::{Case, Comparison, alternate};
use crate::peers;

/// Each row's name, which of our commands it is, its peer, and which of theirs.
const ROWS: [(&str, usize, &str, usize); 5] = [
    ("Cell batches, prepared", 0, "annbatch", 0),
    ("The same, with no map", 1, "annbatch", 0),
    ("The same, mapped and normalised", 2, "annbatch", 0),
    ("Cell batches, from .h5ad", 3, "anndata, backed", 1),
    ("The same, with no map", 4, "anndata, backed", 1),
];

pub fn workload(bench @ Bench { sh, .. }: &Bench<'_>) -> Result<PathBuf> {
    let python = peers::SCANPY.python(sh)?;
    bench.workload("cells", |folder| {
        Ok(cmd!(sh, "{python} xtask/peers/screen.py make {folder}").run()?)
    })
}

pub fn prepared(bench @ Bench { sh, tallow, .. }: &Bench<'_>) -> Result<PathBuf> {
    let source = workload(bench)?;
    bench.workload("cells-prepared", |folder| {
        Ok(cmd!(sh, "{tallow} cells prepare {source}/screen.h5ad --out {folder}/screen.store")
            .run()?)
    })
}

pub fn run(bench: &Bench<'_>) -> Result<Vec<Comparison>> {
    let Bench { sh, tallow, .. } = bench;
    let python = peers::SCANPY.python(sh)?;
    let source = workload(bench)?;
    let prepared = prepared(bench)?;
    let batches =
        |screen| cmd!(sh, "{tallow} cells batches {screen} --genes 1000 --limit 20 --json").read();
    ensure!(
        batches(source.join("screen.h5ad"))? == batches(prepared.join("screen.store"))?,
        "the store gives other batches than its source"
    );

    let ours = |folder, flags: &[&str]| cmd!(sh, "{tallow} bench cells {folder} {flags...} --json");
    let theirs = |peer| cmd!(sh, "{python} xtask/peers/screen.py time {source} --peer {peer}");
    let rounds = alternate(&[
        &ours(&prepared, &[]),
        &ours(&prepared, &["--map-bytes=0"]),
        &ours(&prepared, &["--normalize"]),
        &ours(&source, &[]),
        &ours(&source, &["--map-bytes=0"]),
        &theirs("annbatch"),
        &theirs("backed"),
    ])?;
    let (our_rounds, their_rounds) = rounds.split_at(ROWS.len());
    let compare = |(name, ours, peer, theirs): (_, usize, _, usize)| {
        let case = Case { name, peer, key: "cells_per_s", unit: "cells/s" };
        case.of(&our_rounds[ours], case.key, &their_rounds[theirs])
    };
    ROWS.into_iter().map(compare).collect()
}
