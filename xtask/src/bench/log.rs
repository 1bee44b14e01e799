use std::net::TcpListener;

use anyhow::Result;
use xshell::cmd;

use super::Bench;
use super::comparison::{Case, Comparison};
use crate::peers::{self, Server};

pub fn run(bench: &Bench<'_>) -> Result<Vec<Comparison>> {
    let Bench { sh, tallow, .. } = bench;
    let python = peers::MLFLOW.python(sh)?;
    let store = sh.create_temp_dir()?;
    let server =
        Server::start(cmd!(sh, "{python} xtask/peers/mlflow_server.py").arg(store.path()))?;
    let uri = &server.address;
    // Its connections queue and are never answered.
    let silent = TcpListener::bind("127.0.0.1:0")?;
    let hanging = format!("http://{}", silent.local_addr()?);

    let ours = [
        cmd!(sh, "{tallow} bench log {uri} --json"),
        cmd!(sh, "{tallow} bench log {hanging} --wait 0 --json"),
    ];
    let theirs = cmd!(sh, "{python} xtask/peers/logger.py {uri} --asynchronous")
        .env("MLFLOW_DISABLE_TELEMETRY", "true");
    let rounds = super::comparison::alternate(&[&ours[0], &ours[1], &theirs])?;
    let cases = [
        ("A logged value, by handle", 0, "ns_per_value_by_handle"),
        ("The same, server hanging", 1, "ns_per_value_by_handle"),
        ("A logged value, by name", 0, "ns_per_value"),
        ("The same, server hanging", 1, "ns_per_value"),
    ];
    let compare = |(name, side, our_key): (_, usize, _)| {
        let case =
            Case { name, peer: "MLflow's asynchronous client", key: "ns_per_value", unit: "ns" };
        case.of(&rounds[side], our_key, &rounds[2])
    };
    cases.into_iter().map(compare).collect()
}
