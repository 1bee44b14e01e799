//! Runs the targets of `fuzz/` under libFuzzer, and the vector kernels under valgrind.

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::build::target_dir;
use crate::peers;

/// The names in `fuzz/src/lib.rs`. Depending on that crate would make every task wait for its build.
const TARGETS: &[(&str, ())] = &[
    ("framing", ()),
    ("example", ()),
    ("index", ()),
    ("sgf", ()),
    ("archive", ()),
    ("tokens", ()),
    ("text", ()),
    ("file-list", ()),
    ("cameras", ()),
    ("colmap", ()),
    ("image", ()),
    ("maps", ()),
    ("chunk", ()),
    ("scene-store", ()),
    ("yaml", ()),
    ("npy", ()),
    ("cache", ()),
    ("h5ad", ()),
    ("zarr", ()),
    ("labels", ()),
    ("journal", ()),
    ("weights", ()),
    ("ptx", ()),
];

/// Coverage for libFuzzer on stable Rust, with overflow as a panic.
const FLAGS: &str = "-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares -Cdebug-assertions";

pub fn run(sh: &Shell, arguments: &[String]) -> Result<()> {
    let (names, seconds) = match arguments {
        [names @ .., flag, seconds] if flag == "--seconds" => (names, seconds.as_str()),
        names => (names, "180"),
    };
    let chosen = crate::chosen(TARGETS, names)?;
    let folder = target_dir(sh).join("fuzz");
    // With a target named, the flags spare build scripts and macros.
    let host = cmd!(sh, "rustc --print host-tuple").read()?;
    cmd!(sh, "cargo build --release --locked -p tallow-fuzz --features libfuzzer --target {host} --target-dir {folder}")
        .env("RUSTFLAGS", FLAGS)
        .run()?;
    let program = folder.join(host).join("release/fuzz");
    let mut failed = Vec::new();
    for &(name, ()) in chosen {
        let corpus = sh.create_dir(folder.join("corpus").join(name))?;
        let log = folder.join(format!("{name}.log"));
        let output = cmd!(sh, "{program} {corpus} -max_total_time={seconds} -timeout=10 -rss_limit_mb=2048 -artifact_prefix={folder}/{name}-")
            .envs([("FUZZ_TARGET", name.as_ref()), ("FUZZ_CORPUS", corpus.as_os_str())])
            .ignore_status()
            .output()?;
        sh.write_file(&log, &output.stderr)?;
        eprintln!(
            "{name}: {}",
            String::from_utf8_lossy(&output.stderr).lines().last().unwrap_or_default()
        );
        if !output.status.success() {
            failed.push(log);
        }
    }
    ensure!(failed.is_empty(), "there are findings: see {failed:?}");
    Ok(())
}

/// The unit tests of the crates with vector code, which try every length and alignment.
pub fn valgrind(sh: &Shell) -> Result<()> {
    let valgrind = peers::require(sh, "valgrind", "valgrind")?;
    let built =
        cmd!(sh, "cargo test --workspace --locked --lib --no-run --message-format json").read()?;
    let built =
        built.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    let programs: Vec<_> =
        built.filter_map(|artifact| artifact["executable"].as_str().map(str::to_owned)).collect();
    for name in ["tallow_tfrecord-", "tallow_delta-", "tallow_ops-"] {
        let program =
            programs.iter().find(|path| path.contains(name)).context("a test was not built")?;
        cmd!(sh, "{valgrind} --quiet --error-exitcode=1 --partial-loads-ok=no {program}").run()?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_fuzz_target_is_run() {
        let rows = include_str!("../../fuzz/src/lib.rs").split("Target { name: \"").skip(1);
        let defined: Vec<_> = rows.filter_map(|row| row.split('"').next()).collect();
        let listed: Vec<_> = TARGETS.iter().map(|&(name, ())| name).collect();
        assert_eq!(listed, defined);
    }
}
