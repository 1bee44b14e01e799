//! Tokenising texts and chats, beside `datasets.map`.

use anyhow::{Context, Result, ensure};
use xshell::cmd;

use super::Bench;
use super::comparison::{Case, Comparison, alternate, median_of};
use crate::peers;

/// Each workload's name and its file.
const WORKLOADS: [(&str, &str); 3] = [
    ("Tokenising 16,000 texts", "texts.jsonl"),
    ("Tokenising 1,000 texts", "few-texts.jsonl"),
    ("Tokenising 20,000 chats", "chats.jsonl"),
];

pub fn run(bench: &Bench<'_>) -> Result<Vec<Comparison>> {
    let Bench { sh, tallow, .. } = bench;
    let python = peers::TRAINERS.python(sh)?;
    let folder = bench.workload("text", |folder| {
        Ok(cmd!(sh, "{python} xtask/peers/text.py make {folder}").run()?)
    })?;
    let cores = std::thread::available_parallelism()?.to_string();
    let compare = |(name, file): (&str, &str)| {
        let ours = cmd!(
            sh,
            "{tallow} tokens convert {folder}/{file} --out {folder}/out --tokenizer {folder}/tokenizer --json"
        );
        let theirs =
            || cmd!(sh, "{python} xtask/peers/text.py time {folder}/{file} {folder}/tokenizer");
        let in_processes = theirs().args(["--processes", &cores]);
        let mut rounds = alternate(&[&bench.timed(None, ours), &theirs(), &in_processes])?;
        ensure!(
            rounds[0][0]["tokens"] == rounds[1][0]["tokens"],
            "the two sides made other tokens"
        );
        for round in &mut rounds[0] {
            let figure = |key: &str| round[key].as_f64().context("a figure is missing");
            round["tokens_per_s"] = (figure("tokens")? / figure("seconds")?).into();
        }
        let key = "tokens_per_s";
        let faster = if median_of(&rounds[1], key)? > median_of(&rounds[2], key)? { 1 } else { 2 };
        Case { name, peer: "datasets.map", key, unit: "tokens/s" }.of(
            &rounds[0],
            key,
            &rounds[faster],
        )
    };
    WORKLOADS.into_iter().map(compare).collect()
}
