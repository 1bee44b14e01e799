//! Training and decoding on a machine whose cores other processes keep busy, as a CI runner's are.

use anyhow::Result;
use xshell::cmd;

use super::comparison::{Case, Comparison};
use super::{Bench, finetune};
use crate::peers;

const BESIDE_RIVALS: [&str; 3] = ["xtask/peers/timed.py", "--busy", "6"];

pub fn run(bench @ Bench { sh, tallow, .. }: &Bench<'_>) -> Result<Vec<Comparison>> {
    let python = peers::TORCH.python(sh)?;
    let check = || cmd!(sh, "python3 {BESIDE_RIVALS...} {tallow} check go");
    let name = "`tallow check go` beside six busy processes";
    let of_check = Case { name, peer: "With one thread", key: "seconds", unit: "s" };

    let ours = cmd!(sh, "python3 {BESIDE_RIVALS...} {tallow} bench gpt --json");
    let theirs = cmd!(sh, "python3 {BESIDE_RIVALS...} {python} xtask/peers/gpt.py");
    let name = "A GPT's training step there";
    let of_step = Case { name, peer: "PyTorch", key: "tokens_per_s", unit: "tokens/s" };
    Ok(vec![
        of_check.compare(&check(), &check().env("CANDLE_NUM_THREADS", "1"))?,
        of_step.compare(&ours, &theirs)?,
        decoding(bench)?,
    ])
}

fn decoding(bench @ Bench { sh, .. }: &Bench<'_>) -> Result<Comparison> {
    let python = peers::TRAINERS.python(sh)?;
    let folder = finetune::workload(bench)?;
    let example = finetune::build_example(sh)?;
    let busy = || cmd!(sh, "python3 {BESIDE_RIVALS...}");
    let no_steps = "0";
    let ours = busy().args(["python3", "xtask/peers/finetune_example.py"]);
    let ours = ours.arg(example).arg(&folder).arg(no_steps);
    let theirs = busy().arg(python).args(["xtask/peers/finetune.py", "decode"]).arg(&folder);
    let name = "Decoding with SmolLM2-135M there";
    let case = Case { name, peer: "transformers", key: "decoded_per_s", unit: "tokens/s" };
    case.compare(&ours, &theirs)
}
