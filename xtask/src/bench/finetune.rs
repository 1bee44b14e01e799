//! The example `finetune` on SmolLM2-135M, beside transformers and PEFT.

use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

use super::Bench;
use super::comparison::{Case, Comparison, alternate};
use crate::{build, peers};

/// The model and its ids.
pub fn workload(bench @ Bench { sh, .. }: &Bench<'_>) -> Result<PathBuf> {
    let python = peers::TRAINERS.python(sh)?;
    bench.workload("finetune", |folder| {
        Ok(cmd!(sh, "{python} xtask/peers/finetune.py make {folder}").run()?)
    })
}

pub fn build_example(sh: &Shell) -> Result<PathBuf> {
    cmd!(sh, "cargo build --release --locked --package tallow-examples --bin finetune").run()?;
    Ok(build::target_dir(sh).join("release/finetune"))
}

pub fn run(bench: &Bench<'_>) -> Result<Vec<Comparison>> {
    let sh = bench.sh;
    let python = peers::TRAINERS.python(sh)?;
    let folder = workload(bench)?;
    let example = build_example(sh)?;
    let rounds_with = |flags: &[&str]| {
        let ours =
            cmd!(sh, "python3 xtask/peers/finetune_example.py {example} {folder} 20 {flags...}");
        let theirs = cmd!(sh, "{python} xtask/peers/finetune.py time {folder} {flags...}");
        alternate(&[&ours, &theirs])
    };
    let full = rounds_with(&[])?;
    let lora = rounds_with(&["--lora", "8"])?;

    let speed = |name, peer, key| Case { name, peer, key, unit: "tokens/s" };
    let memory = |name, peer| Case { name, peer, key: "peak_rss_bytes", unit: "bytes" };
    let cases = [
        (speed("Fine-tuning SmolLM2-135M", "transformers", "tokens_per_s"), &full),
        (memory("Its peak memory", "transformers"), &full),
        (speed("The same with LoRA", "PEFT", "tokens_per_s"), &lora),
        (memory("Its peak memory", "PEFT"), &lora),
        (speed("Decoding with that model", "transformers", "decoded_per_s"), &full),
    ];
    cases.into_iter().map(|(case, rounds)| case.of(&rounds[0], case.key, &rounds[1])).collect()
}
