use anyhow::{Result, ensure};
use xshell::{Cmd, cmd};

use super::comparison::{Case, Comparison, alternate, figures};
use super::{Bench, flat};
use crate::peers::{self, Server};

/// Those of `xtask/peers/s3_server.py`.
const KEYS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "test-key-id"), ("AWS_SECRET_ACCESS_KEY", "test-secret-key")];

const DOWNLOAD: &str = "A parallel download, in 8 MiB";

pub fn run(bench: &Bench<'_>) -> Result<Vec<Comparison>> {
    let Bench { sh, tallow, data, .. } = bench;
    let python = peers::SEAWEEDFS.python(sh)?;
    let litdata = peers::LITDATA.python(sh)?;
    let folder = flat::workload(bench)?;
    let chunks = bench.workload("flat-litdata", |chunks| {
        Ok(cmd!(sh, "{litdata} xtask/peers/litdata_tokens.py make {folder} --out {chunks}")
            .run()?)
    })?;
    let server = Server::start(cmd!(sh, "{python} xtask/peers/remote.py serve {folder} {chunks}"))?;
    let endpoint = &server.address;
    let cache = data.join("remote-cache");
    let ours = |before: &str, flags: &str| {
        let script = format!("{before} exec \"$0\" bench flat s3://data/flat --json {flags}");
        aimed_at(endpoint, cmd!(sh, "sh -c {script} {tallow}")).env("TALLOW_CACHE", &cache)
    };
    let emptied = "rm -rf \"$TALLOW_CACHE\";";
    let local = figures(&cmd!(sh, "{tallow} bench flat {folder} --json --checksum"))?;
    let remote = figures(&ours(emptied, "--checksum"))?;
    ensure!(
        local["checksum"] == remote["checksum"],
        "the copy gave other tokens: {local}, {remote}"
    );

    let download = |flags: &[&str]| {
        aimed_at(
            endpoint,
            cmd!(sh, "{python} xtask/peers/remote.py time {endpoint} {data}/downloaded {flags...}"),
        )
    };
    let streaming =
        cmd!(sh, "{litdata} xtask/peers/litdata_tokens.py time s3://data/flat-litdata {cache}");
    let rounds = alternate(&[
        &ours(emptied, ""),
        &ours("", ""),
        &ours(emptied, "--streams 8"),
        &download(&[]),
        &download(&["--connections=64", "--range-bytes=524288"]),
        &aimed_at(endpoint, streaming),
    ])?;
    let compare = |(name, ours, peer, theirs): (_, usize, _, usize)| {
        let case = Case { name, peer, key: "tokens_per_s", unit: "tokens/s" };
        case.of(&rounds[ours], case.key, &rounds[theirs])
    };
    let rows = [
        ("Token batches from S3", 0, DOWNLOAD, 3),
        ("The same, beside Tallow's own ranges", 0, "A parallel download, in 512 KiB", 4),
        ("The same, beside a streaming loader", 0, "litData", 5),
        ("Token batches from S3, 8 streams", 2, DOWNLOAD, 3),
        ("Token batches from S3, cached", 1, DOWNLOAD, 3),
    ];
    rows.into_iter().map(compare).collect()
}

/// With none of the caller's variables, so that no request can reach a real server.
fn aimed_at<'a>(endpoint: &str, command: Cmd<'a>) -> Cmd<'a> {
    command
        .env_clear()
        .envs(KEYS)
        .env("AWS_ENDPOINT_URL", endpoint)
        .env("AWS_DEFAULT_REGION", "us-east-1")
}
