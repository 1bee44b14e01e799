//! Training on a machine whose cores other processes keep busy, as a CI runner's are.

use anyhow::Result;
use xshell::cmd;

use super::Bench;
use super::comparison::{Case, Comparison};
use crate::peers;

const BESIDE_RIVALS: [&str; 3] = ["xtask/peers/timed.py", "--busy", "6"];

pub fn run(Bench { sh, tallow, .. }: &Bench<'_>) -> Result<Vec<Comparison>> {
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
    ])
}
