//! The example `finetune` on SmolLM2-135M, beside transformers and PEFT.

use anyhow::Result;
use xshell::cmd;

use super::Bench;
use super::comparison::{Case, Comparison, alternate};
use crate::{build, peers};

pub fn run(bench: &Bench<'_>) -> Result<Vec<Comparison>> {
    let sh = bench.sh;
    let python = peers::TRAINERS.python(sh)?;
    let folder = bench.workload("finetune", |folder| {
        Ok(cmd!(sh, "{python} xtask/peers/finetune.py make {folder}").run()?)
    })?;
    cmd!(sh, "cargo build --release --locked --package tallow-examples --bin finetune").run()?;
    let example = build::target_dir(sh).join("release/finetune");
    let rounds_with = |flags: &[&str]| {
        let ours =
            cmd!(sh, "python3 xtask/peers/finetune_example.py {example} {folder} {flags...}");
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
