//! The runs and metrics that a command line names.

use anyhow::Result;
use tallow_runs::{RunInfo, Runs};

pub(super) fn find_all(folder: &Runs, wanted: &[String]) -> Result<Vec<RunInfo>> {
    Ok(wanted.iter().map(|run| folder.find(run)).collect::<Result<_, _>>()?)
}

/// A metric may be named as in the code, where `.` separates scopes too.
pub(super) fn as_key(name: &str) -> String {
    name.replace('.', "/")
}
