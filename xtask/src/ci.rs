//! Everything that must hold before a change lands, short of the real peers.

use anyhow::Result;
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
    ("test", |sh| Ok(cmd!(sh, "cargo test --workspace --locked").run()?)),
    ("docs", docs),
    ("features", features),
    ("released", released::run),
    ("check", |sh| Ok(cmd!(sh, "cargo xtask check").run()?)),
    ("cuda", cuda_stage::run),
];

/// Each library alone with no feature, and with each that needs nothing installed.
const COMBINATIONS: &[(&str, &[&str])] = &[
    ("tallow-files", &["", "remote"]),
    ("tallow-loader", &["", "candle"]),
    ("tallow-tfrecord", &[""]),
    ("tallow-tokens", &["", "candle", "convert", "text"]),
    ("tallow-go", &["", "archives", "candle"]),
    ("tallow-multiview", &["", "candle", "codecs", "yaml"]),
    ("tallow-delta", &[""]),
    ("tallow-anndata", &["", "codecs"]),
    ("tallow-cells", &["", "candle", "codecs"]),
    ("dbg-log", &["", "candle"]),
    ("tallow-runs", &["", "tensorboard"]),
    ("tallow-mlflow", &["", "tensorboard"]),
    ("tallow-ops", &[""]),
    ("tallow-train", &[""]),
    ("tallow-telemetry", &["", "tpu"]),
    ("tallow", &["smi", "data", "archives,codecs,convert"]),
];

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

/// With the code for MPI, libFuzzer and Python. The stage `features` sees each crate without.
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
    for &(package, choices) in COMBINATIONS {
        for features in choices {
            cmd!(sh, "cargo clippy --locked -p {package} --no-default-features --features={features} -- -D warnings").run()?;
        }
    }
    Ok(())
}
