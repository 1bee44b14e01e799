use anyhow::Result;
use xshell::cmd;

use super::Bench;
use super::comparison::{Case, Comparison, alternate};
use crate::peers;

const LONG_ROWS: &[&str] = &["--seq-len", "2048", "--batch-size", "2", "--steps", "3"];
const WIDE: &[&str] = &["--width", "768", "--heads", "12", "--vocab", "8192", "--steps", "2"];
const GPT_2_IDS: &str =
    "--layers 2 --width 768 --heads 12 --vocab 50304 --batch-size 2 --seq-len 512 --steps 2";

pub fn run(bench: &Bench<'_>) -> Result<Vec<Comparison>> {
    let Bench { sh, tallow, .. } = bench;
    let python = peers::TORCH.python(sh)?;
    let ours = |flags: &[&str]| cmd!(sh, "{tallow} bench gpt --json {flags...}");
    let theirs = |flags: &[&str]| cmd!(sh, "{python} xtask/peers/gpt.py {flags...}");
    let speed = |name, peer| Case { name, peer, key: "tokens_per_s", unit: "tokens/s" };
    let memory = |name, peer| Case { name, peer, key: "step_rss_bytes", unit: "bytes" };

    let variants = [&["--plain"][..], &["--recompute"], &["--dtype", "bf16"]].map(ours);
    let rounds = alternate(&[&ours(&[]), &theirs(&[]), &variants[0], &variants[1], &variants[2]])?;
    let [fused, pytorch, plain, recomputed, bf16] = [0, 1, 2, 3, 4].map(|side| &rounds[side]);
    let cases = [
        (speed("A GPT's training step", "PyTorch"), fused, pytorch),
        (speed("The same, beside plain candle", "candle-nn"), fused, plain),
        (speed("The same, blocks recomputed", "PyTorch"), recomputed, pytorch),
        (speed("The same in bf16", "Tallow in f32"), bf16, fused),
        (memory("That step's memory", "PyTorch"), fused, pytorch),
        (memory("The same, beside plain candle", "candle-nn"), fused, plain),
        (memory("The same, blocks recomputed", "PyTorch"), recomputed, pytorch),
    ];
    let mut comparisons = Vec::new();
    for (case, ours, theirs) in cases {
        comparisons.push(case.of(ours, case.key, theirs)?);
    }
    for (name, flags) in [("A GPT on rows of 2,048", LONG_ROWS), ("A GPT of width 768", WIDE)] {
        comparisons.push(speed(name, "PyTorch").compare(&ours(flags), &theirs(flags))?);
    }

    let flags: Vec<_> = GPT_2_IDS.split(' ').collect();
    let rounds = alternate(&[&ours(&flags), &theirs(&flags)])?;
    // The whole process's peak: here the steps reuse much memory that building the model has freed.
    let peak = Case { key: "peak_rss_bytes", ..memory("Its peak memory", "PyTorch") };
    for case in [speed("A GPT with GPT-2's ids", "PyTorch"), peak] {
        comparisons.push(case.of(&rounds[0], case.key, &rounds[1])?);
    }
    Ok(comparisons)
}
