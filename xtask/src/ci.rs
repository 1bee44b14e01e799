//! Everything that must hold before a change lands, short of the real peers.

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{Task, cuda_stage, peers, released};

pub const STAGES: &[Task] = &[
    ("format", |sh| Ok(cmd!(sh, "cargo fmt --all --check").run()?)),
    ("clippy", clippy),
    ("python", python),
    ("workflows", |sh| {
        let bin = peers::ACTIONLINT.install(sh)?;
        let workflows = sh.read_dir(".github/workflows")?;
        Ok(cmd!(sh, "{bin}/actionlint {workflows...}").run()?)
    }),
    ("dependencies", |sh| deny(sh, &["licenses", "bans", "sources"])),
    ("test", |sh| Ok(cmd!(sh, "cargo test --workspace --locked").run()?)),
    ("docs", docs),
    ("features", features),
    ("released", released::run),
    ("check", |sh| Ok(cmd!(sh, "cargo xtask check").run()?)),
    ("cuda", cuda_stage::run),
];

/// The packages and features that users build, other than the whole workspace's.
const FEATURE_SETS: &[&str] = &[
    // A dataset, the logger or the exporter, each with no feature.
    "-p tallow-go",
    "-p tallow-multiview",
    "-p tallow-cells",
    "-p tallow-mlflow -p tallow-telemetry",
    // A training program's crates, as the README adds them.
    "-p tallow-go -p tallow-mlflow -p tallow-ops -p tallow-train -F tallow-go/candle,tallow-mlflow/candle",
    // The command without candle: for telemetry alone, and for data alone.
    "-p tallow --no-default-features -F smi",
    "-p tallow --no-default-features -F data",
];

/// Asks RustSec's database on GitHub about the locked dependencies, so it needs the internet.
pub fn advisories(sh: &Shell) -> Result<()> {
    deny(sh, &["advisories"])
}

fn deny(sh: &Shell, checks: &[&str]) -> Result<()> {
    let bin = peers::CARGO_DENY.install(sh)?;
    Ok(cmd!(sh, "{bin}/cargo-deny --locked check {checks...}").run()?)
}

/// Lints everything for aarch64, which needs no such machine.
pub fn aarch64(sh: &Shell) -> Result<()> {
    let target = "aarch64-unknown-linux-gnu";
    peers::require(sh, "aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu")?;
    cmd!(sh, "rustup target add {target}").run()?;
    Ok(cmd!(sh, "cargo clippy --workspace --locked --target {target} -- -D warnings").run()?)
}

/// Lints the command with `metal`, which needs no Mac: nothing is linked, so no C has to be compiled.
pub fn metal(sh: &Shell) -> Result<()> {
    let target = "aarch64-apple-darwin";
    cmd!(sh, "rustup target add {target}").run()?;
    let lint = cmd!(
        sh,
        "cargo clippy --locked -p tallow --no-default-features --features metal --target {target} -- -D warnings"
    );
    Ok(lint.env("CC_aarch64_apple_darwin", "true").env("AR_aarch64_apple_darwin", "true").run()?)
}

/// With the code for MPI, libFuzzer and Python. The stage `features` lints smaller builds.
fn clippy(sh: &Shell) -> Result<()> {
    peers::require_mpi(sh)?;
    let features = "tallow/mpi,tallow-fuzz/libfuzzer,tallow-python/python";
    Ok(cmd!(
        sh,
        "cargo clippy --workspace --all-targets --locked --features {features} -- -D warnings"
    )
    .run()?)
}

fn python(sh: &Shell) -> Result<()> {
    let bin = peers::LINT.install(sh)?;
    cmd!(sh, "{bin}/ruff check .").run()?;
    cmd!(sh, "{bin}/ruff format --check .").run()?;
    Ok(cmd!(sh, "{bin}/mypy").run()?)
}

fn docs(sh: &Shell) -> Result<()> {
    let doc = cmd!(sh, "cargo doc --workspace --no-deps --locked");
    Ok(doc.env("RUSTDOCFLAGS", "-D warnings").run()?)
}

fn features(sh: &Shell) -> Result<()> {
    for set in FEATURE_SETS {
        let flags = set.split(' ');
        cmd!(sh, "cargo clippy --locked {flags...} -- -D warnings").run()?;
    }
    // The workspace's tests turn on `codecs`, and so leave this test out.
    let test = "a_build_without_codecs_says_so";
    let printed = cmd!(sh, "cargo test --locked -p tallow-anndata --test it {test}").read()?;
    ensure!(printed.contains("ok. 1 passed"), "{test} did not run:\n{printed}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conformance::PEERS;

    /// The names that the workflow's jobs give after a key.
    fn in_workflow(key: &str) -> Vec<&'static str> {
        let lines = include_str!("../../.github/workflows/ci.yml").lines();
        let lists = lines.filter_map(|line| line.trim().strip_prefix(key));
        lists.flat_map(str::split_whitespace).collect()
    }

    #[test]
    fn the_workflow_runs_every_stage_and_every_suite_once() {
        for (key, tasks) in [("ci:", STAGES), ("conformance:", PEERS)] {
            let mut expected: Vec<_> = tasks.iter().map(|(name, _)| *name).collect();
            let mut found = in_workflow(key);
            expected.sort_unstable();
            found.sort_unstable();
            assert_eq!(found, expected);
        }
    }
}
