use anyhow::{Result, ensure};
use xshell::cmd;

use super::comparison::{Case, Comparison, alternate, figures};
use super::{Bench, flat};
use crate::peers::{self, Server};

/// Those of `xtask/peers/s3_server.py`.
const KEYS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "test-key-id"), ("AWS_SECRET_ACCESS_KEY", "test-secret-key")];

pub fn run(bench: &Bench<'_>) -> Result<Vec<Comparison>> {
    let Bench { sh, tallow, data, .. } = bench;
    let python = peers::SEAWEEDFS.python(sh)?;
    let folder = flat::workload(bench)?;
    let server = Server::start(cmd!(sh, "{python} xtask/peers/remote.py serve {folder}"))?;
    let endpoint = &server.address;
    let cache = data.join("remote-cache");
    let ours = |before: &str, flags: &str| {
        let script = format!("{before} exec \"$0\" bench flat s3://data/flat --json {flags}");
        let command = cmd!(sh, "sh -c {script} {tallow}").env_clear().envs(KEYS);
        command.env("AWS_ENDPOINT_URL", endpoint).env("TALLOW_CACHE", &cache)
    };
    let emptied = "rm -rf \"$TALLOW_CACHE\";";
    let local = figures(&cmd!(sh, "{tallow} bench flat {folder} --json --checksum"))?;
    let remote = figures(&ours(emptied, "--checksum"))?;
    ensure!(
        local["checksum"] == remote["checksum"],
        "the copy gave other tokens: {local}, {remote}"
    );

    let theirs = cmd!(sh, "{python} xtask/peers/remote.py time {endpoint} {data}/downloaded");
    let rounds = alternate(&[&ours(emptied, ""), &ours("", ""), &theirs])?;
    sh.remove_path(&cache)?;
    let compare = |(name, ours): (_, &Vec<_>)| {
        let case =
            Case { name, peer: "A plain parallel download", key: "tokens_per_s", unit: "tokens/s" };
        case.of(ours, case.key, &rounds[2])
    };
    let names = ["Token batches from S3", "The same, from the cache"];
    names.into_iter().zip(&rounds).map(compare).collect()
}
