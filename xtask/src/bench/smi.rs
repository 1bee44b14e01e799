use anyhow::{Result, ensure};
use xshell::cmd;

use super::Bench;
use super::comparison::{Case, Comparison, alternate};
use crate::peers;

pub fn run(bench: &Bench<'_>) -> Result<Vec<Comparison>> {
    let Bench { sh, tallow, .. } = bench;
    let python = peers::require(sh, "python3", "python3")?;
    let exporter = peers::require(sh, "prometheus-node-exporter", "prometheus-node-exporter")?;
    let root = bench
        .workload("cards", |root| Ok(cmd!(sh, "{python} xtask/peers/smi.py make {root}").run()?))?;
    let rounds = alternate(&[
        &cmd!(sh, "{python} xtask/peers/smi.py time {root} --tallow {tallow}"),
        &cmd!(sh, "{python} xtask/peers/smi.py time {root} --node-exporter {exporter}"),
    ])?;
    let idle = rounds[0]
        .iter()
        .filter_map(|round| round["idle_core_percent"].as_f64())
        .fold(0.0, f64::max);
    ensure!(idle < 1.0, "the idle exporter took {idle:.2}% of a core");
    eprintln!("idle: at most {idle:.2}% of a core");
    let cases = [
        ("A scrape of eight cards", "scrapes_per_s", "scrapes/s"),
        ("The exporter's memory", "peak_rss_mb", "MB"),
    ];
    let compare = |(name, key, unit)| {
        Case { name, peer: "node_exporter", key, unit }.of(&rounds[0], key, &rounds[1])
    };
    cases.into_iter().map(compare).collect()
}
