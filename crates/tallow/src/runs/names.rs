//! The runs and metrics that a command line names.

use anyhow::{Result, ensure};
use tallow_runs::{RunInfo, Runs};

use crate::stderr;

pub(super) fn find_all(folder: &Runs, wanted: &[String]) -> Result<Vec<RunInfo>> {
    Ok(folder.find_each(wanted).into_iter().collect::<Result<_, _>>()?)
}

/// Oldest first. A run that cannot be read may be another experiment's, so it is only a warning.
pub(super) fn find_experiment(folder: &Runs, experiment: &str) -> Result<Vec<RunInfo>> {
    let mut found = Vec::new();
    for run in folder.list()? {
        match run {
            Ok(run) if run.experiment == experiment => found.push(run),
            Ok(_) => {}
            Err(error) => stderr::line("warning", error),
        }
    }
    let path = folder.folder().display();
    ensure!(!found.is_empty(), "{path} holds no run of the experiment {experiment:?}");
    Ok(found)
}

/// A metric may be named as in the code, where `.` separates scopes too.
pub(super) fn as_key(name: &str) -> String {
    name.replace('.', "/")
}
