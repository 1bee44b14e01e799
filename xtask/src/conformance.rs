//! Tests against the real peers. The tests themselves are in `xtask/conformance/`.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::peers::{self, Environment};
use crate::{Task, build};

pub const PEERS: &[Task] = &[
    ("tensorflow", |sh| unittest(sh, &peers::TENSORFLOW, "test_tensorflow")),
    ("anndata", |sh| unittest(sh, &peers::TORCH, "test_anndata")),
    ("pytorch", |sh| unittest(sh, &peers::TORCH, "test_pytorch")),
    ("mlflow", |sh| unittest(sh, &peers::MLFLOW, "test_mlflow")),
    ("prometheus", |sh| {
        peers::require(sh, "prometheus", "prometheus")?;
        unittest(sh, &peers::LINT, "test_prometheus")
    }),
];

fn unittest(sh: &Shell, environment: &Environment, module: &str) -> Result<()> {
    let (python, tallow) = (environment.python(sh)?, build::tallow(sh)?);
    // Built as `cargo test` builds them, so that nothing is compiled twice.
    cmd!(sh, "cargo build --workspace --examples --locked").run()?;
    let _examples = sh.push_env("TALLOW_EXAMPLES", build::target_dir(sh).join("debug/examples"));
    let _peers = sh.push_env("PYTHONPATH", sh.current_dir().join("xtask/peers"));
    let _folder = sh.push_dir("xtask/conformance");
    Ok(cmd!(sh, "{python} -m unittest --verbose {module}").env("TALLOW", tallow).run()?)
}
