use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::cmd;

use super::comparison::{Case, Comparison, alternate, median_of};
use super::{Bench, cells, flat, scenes};
use crate::wheel;

struct Workload {
    name: &'static str,
    /// Of `tallow bench`, and of the script.
    command: &'static str,
    folder: PathBuf,
    flags: &'static [&'static str],
    /// What is counted, and how many of those a batch has.
    batch: (&'static str, f64),
}

/// Each loader on its fastest storage, where Python's cost for a batch weighs most.
pub fn run(bench: &Bench<'_>) -> Result<Vec<Comparison>> {
    let installed = wheel::install(bench.sh, "release")?;
    let workloads = [
        Workload {
            name: "Tokens",
            command: "flat",
            folder: flat::workload(bench)?,
            flags: &[],
            batch: ("tokens", 32.0 * 2048.0),
        },
        Workload {
            name: "Scenes",
            command: "scenes",
            folder: scenes::raw_store(bench)?,
            flags: &["--batches=1024"],
            batch: ("views", 32.0),
        },
        Workload {
            name: "Cells",
            command: "cells",
            folder: cells::prepared(bench)?,
            flags: &[],
            batch: ("cells", 192.0),
        },
    ];
    let mut comparisons = Vec::new();
    for workload in workloads {
        comparisons.extend(workload.compare(bench, &installed.python())?);
    }
    Ok(comparisons)
}

impl Workload {
    /// A busy main thread spins after each batch for as long as Rust takes to load one.
    fn compare(
        &self,
        Bench { sh, tallow, .. }: &Bench<'_>,
        python: &Path,
    ) -> Result<[Comparison; 3]> {
        let Self { name, command, folder, flags, batch: (things, in_a_batch) } = self;
        let flags = *flags;
        let key = &format!("{things}_per_s");
        let unit = &format!("{things}/s");
        let rounds = |step_ns: f64| {
            let step = format!("--step-ns={step_ns:.0}");
            alternate(&[
                &cmd!(
                    sh,
                    "{python} xtask/peers/from_python.py {command} {folder} {flags...} {step}"
                ),
                &cmd!(sh, "{tallow} bench {command} {folder} {flags...} {step} --json"),
            ])
        };
        let idle = rounds(0.0)?;
        let busy = rounds(1e9 * in_a_batch / median_of(&idle[1], key)?)?;
        let compare = |name, rounds: &[Vec<_>]| {
            Case { name, peer: "from Rust", key, unit }.of(&rounds[0], key, &rounds[1])
        };
        let script = "xtask/peers/from_python.py";
        let kept = Case {
            name: "The same, speed kept beside a second thread",
            peer: "A Python generator",
            key: "kept_percent",
            unit: "%",
        };
        let ours = cmd!(sh, "{python} {script} {command} {folder} {flags...} --rival");
        let plain = cmd!(sh, "{python} {script} plain {folder} --rival");
        Ok([
            compare(&format!("{name} from Python"), &idle)?,
            compare("The same, main thread busy", &busy)?,
            kept.compare(&ours, &plain)?,
        ])
    }
}
