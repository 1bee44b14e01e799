//! The work around training: packing, reading and importing files, and reading from a cold disk.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use xshell::{Cmd, cmd};

use super::comparison::{Case, Comparison, alternate};
use super::{Bench, delta, tokens};
use crate::peers;

pub fn games(bench: &Bench<'_>, count: u32) -> Result<PathBuf> {
    let sh = bench.sh;
    let python = peers::SGFMILL.python(bench.sh)?;
    let count = count.to_string();
    bench.workload(&format!("games-{count}"), |folder| {
        Ok(cmd!(sh, "{python} xtask/peers/games.py make {folder} {count}").run()?)
    })
}

pub fn screen(bench: &Bench<'_>, cells: u32) -> Result<PathBuf> {
    let sh = bench.sh;
    let python = peers::TORCH.python(bench.sh)?;
    let cells = cells.to_string();
    let make = |folder: &PathBuf| {
        Ok(cmd!(sh, "{python} xtask/peers/gzip_screen.py make {folder}/screen.h5ad {cells}")
            .run()?)
    };
    Ok(bench.workload(&format!("screen-{cells}"), make)?.join("screen.h5ad"))
}

pub fn run(bench: &Bench<'_>) -> Result<Vec<Comparison>> {
    let Bench { sh, tallow, .. } = bench;
    let sgfmill = peers::SGFMILL.python(sh)?;
    let torch = peers::TORCH.python(sh)?;
    let games = games(bench, 5000)?;
    let screen = screen(bench, 100_000)?;
    let attention = delta::workload(bench, "30")?;
    let out = bench.data.join("written");
    let compare = |name, peer, same: Option<&str>, ours: Cmd<'_>, theirs: Cmd<'_>| {
        sh.remove_path(&out)?;
        let rounds = alternate(&[&bench.timed(None, ours), &bench.timed(None, theirs)])?;
        ensure!(
            same.is_none_or(|key| rounds[0][0][key] == rounds[1][0][key]),
            "the two sides read other data"
        );
        Case { name, peer, key: "seconds", unit: "s" }.of(&rounds[0], "seconds", &rounds[1])
    };
    let compared = [
        compare(
            "Packing 5,000 games",
            "sgfmill, parsing alone",
            Some("games"),
            cmd!(sh, "{tallow} go pack {games} --out {out} --json"),
            cmd!(sh, "{sgfmill} xtask/peers/games.py time {games}"),
        ),
        compare(
            "Reading 100,000 cells",
            "anndata",
            Some("nonzero"),
            cmd!(sh, "{tallow} cells info {screen} --json"),
            cmd!(sh, "{torch} xtask/peers/gzip_screen.py time {screen}"),
        ),
        compare(
            "Importing attention, K = 30",
            "copying the cache",
            None,
            cmd!(sh, "{tallow} delta import {attention} --out {out}/cache --json"),
            cmd!(sh, "dd if={attention}/cache of={out}/copy bs=1M conv=fsync status=none"),
        ),
    ];
    sh.remove_path(out)?;
    compared.into_iter().collect()
}

pub fn cold(bench: &Bench<'_>) -> Result<Vec<Comparison>> {
    let Bench { sh, tallow, .. } = bench;
    let python = peers::TENSORFLOW.python(sh)?;
    let shards = tokens::workload(bench, "tokens", &[])?;
    // Its index is made now, so that no timed run finds the shards in memory.
    cmd!(sh, "{tallow} bench tokens {shards}").quiet().ignore_stdout().run()?;
    let [shuffled, sequential, blocks, theirs] = [
        cmd!(sh, "{tallow} bench tokens {shards} --json"),
        cmd!(sh, "{tallow} bench tokens {shards} --sequential --json"),
        cmd!(sh, "{tallow} bench tokens {shards} --order blocks --json"),
        cmd!(sh, "{python} xtask/peers/tokens.py time {shards} --batched-parse"),
    ]
    .map(|command| bench.timed(Some(&shards), command));
    let rounds = alternate(&[&shuffled, &sequential, &blocks, &theirs])?;
    let tokens = |(name, side): (_, usize)| {
        Case { name, peer: "tf.data, batched parse", key: "tokens_per_s", unit: "tokens/s" }.of(
            &rounds[side],
            "tokens_per_s",
            &rounds[3],
        )
    };
    let attention = delta::workload(bench, "300")?;
    let first_use = Case {
        name: "Delta statistics, 20 batches from a cold cache",
        peer: "reading the file",
        key: "seconds",
        unit: "s",
    }
    .compare(
        &bench.timed(
            Some(&attention),
            cmd!(sh, "{tallow} bench delta {attention}/cache --cold --json"),
        ),
        &bench.timed(
            Some(&attention),
            cmd!(sh, "dd if={attention}/cache of=/dev/null bs=1M status=none"),
        ),
    );
    [
        ("Token batches, cold, shuffled", 0),
        ("Token batches, cold, in sequence", 1),
        ("Token batches, cold, in blocks", 2),
    ]
    .map(tokens)
    .into_iter()
    .chain([first_use])
    .collect()
}
