//! Tests against the real peers. The tests themselves are in `xtask/conformance/`.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::peers::{self, Environment};
use crate::{Task, build};

pub const PEERS: &[Task] =
    &[("tensorflow", |sh| unittest(sh, &peers::TENSORFLOW, "test_tensorflow"))];

fn unittest(sh: &Shell, environment: &Environment, module: &str) -> Result<()> {
    let (python, tallow) = (environment.python(sh)?, build::tallow(sh)?);
    let _folder = sh.push_dir("xtask/conformance");
    Ok(cmd!(sh, "{python} -m unittest --verbose {module}").env("TALLOW", tallow).run()?)
}
