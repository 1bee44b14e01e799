use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Cmd, cmd};

use super::comparison::{Case, Comparison, alternate, figures};
use super::{Bench, flat};
use crate::peers::{self, Server};

/// Those of `xtask/peers/s3_server.py`.
const KEYS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "test-key-id"), ("AWS_SECRET_ACCESS_KEY", "test-secret-key")];

const DOWNLOAD: &str = "A parallel download, in 8 MiB";
const LONG_BLOCKS: &str = "--streams 8 --window-bytes 536870912";
const EMPTY_CACHE: &str = "rm -rf \"$TALLOW_CACHE\";";

pub fn run(bench: &Bench<'_>) -> Result<Vec<Comparison>> {
    let folder = flat::workload(bench)?;
    let sides = Sides::serving(bench, &folder)?;
    sides.check_agreement(&folder)?;
    let rounds = alternate(&[
        &sides.tallow(EMPTY_CACHE, LONG_BLOCKS),
        &sides.tallow(EMPTY_CACHE, ""),
        &sides.tallow("", ""),
        &sides.download(&[]),
        &sides.download(&["--connections=64", "--range-bytes=524288", "--shuffled"]),
        &sides.litdata(),
    ])?;
    let compare = |(name, ours, peer, theirs): (_, usize, _, usize)| {
        let case = Case { name, peer, key: "tokens_per_s", unit: "tokens/s" };
        case.of(&rounds[ours], case.key, &rounds[theirs])
    };
    let rows = [
        ("Token batches from S3, blocks of 8 MiB", 0, DOWNLOAD, 3),
        ("Token batches from S3, default blocks", 1, DOWNLOAD, 3),
        ("The same, beside the same requests", 1, "A shuffled download, in 512 KiB", 4),
        ("The same, beside a streaming loader", 1, "litData", 5),
        ("Token batches from S3, cached", 2, DOWNLOAD, 3),
    ];
    rows.into_iter().map(compare).collect()
}

/// A server with the tokens, and the commands that read them.
struct Sides<'a> {
    bench: &'a Bench<'a>,
    server: Server,
    /// The certificate that the server's own is signed with.
    authority: PathBuf,
    python: PathBuf,
    litdata: PathBuf,
    cache: PathBuf,
}

impl<'a> Sides<'a> {
    fn serving(bench: &'a Bench<'a>, folder: &Path) -> Result<Self> {
        let sh = bench.sh;
        let python = peers::SEAWEEDFS.python(sh)?;
        let litdata = peers::LITDATA.python(sh)?;
        let chunks = bench.workload("flat-litdata", |chunks| {
            let make = cmd!(sh, "{litdata} xtask/peers/litdata_tokens.py make {folder}");
            Ok(make.arg("--out").arg(chunks).run()?)
        })?;
        let authority = bench.data.join("authority.pem");
        let serve = cmd!(sh, "{python} xtask/peers/remote.py serve {authority} {folder} {chunks}");
        let cache = bench.data.join("remote-cache");
        Ok(Self { bench, server: Server::start(serve)?, authority, python, litdata, cache })
    }

    fn check_agreement(&self, folder: &Path) -> Result<()> {
        let Bench { sh, tallow, .. } = self.bench;
        let local = figures(&cmd!(sh, "{tallow} bench flat {folder} --json --checksum"))?;
        let remote = figures(&self.tallow(EMPTY_CACHE, "--checksum"))?;
        let agree = local["checksum"] == remote["checksum"];
        ensure!(agree, "the copy gave other tokens: {local}, {remote}");
        Ok(())
    }

    fn tallow(&self, before: &str, flags: &str) -> Cmd<'a> {
        let Bench { sh, tallow, .. } = self.bench;
        let script = format!("{before} exec \"$0\" bench flat s3://data/flat --json {flags}");
        let command = cmd!(sh, "sh -c {script} {tallow}");
        self.aimed(command).env("TALLOW_CACHE", &self.cache)
    }

    fn download(&self, flags: &[&str]) -> Cmd<'a> {
        let Self { bench: Bench { sh, data, .. }, python, .. } = self;
        let endpoint = &self.server.address;
        let command = cmd!(sh, "{python} xtask/peers/remote.py time {endpoint} {data}/downloaded");
        self.aimed(command.args(flags))
    }

    fn litdata(&self) -> Cmd<'a> {
        let Self { bench: Bench { sh, .. }, litdata, cache, .. } = self;
        let script = "xtask/peers/litdata_tokens.py";
        let command = cmd!(sh, "{litdata} {script} time s3://data/flat-litdata {cache}");
        self.aimed(command)
    }

    /// With none of the caller's variables, so that no request can reach a real server.
    fn aimed(&self, command: Cmd<'a>) -> Cmd<'a> {
        command
            .env_clear()
            .envs(KEYS)
            .env("AWS_ENDPOINT_URL", &self.server.address)
            .env("AWS_DEFAULT_REGION", "us-east-1")
            .env("AWS_CA_BUNDLE", &self.authority)
            .env("SSL_CERT_FILE", &self.authority)
    }
}
