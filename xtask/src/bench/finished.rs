//! The results that a whole run has so far. It takes about an hour, so one that fails goes on where
//! it stopped, as long as the program is the same.

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde_json::Value;

use super::Bench;
use super::comparison::Comparison;

/// What one benchmark gives.
pub enum Outcome {
    Comparisons(Vec<Comparison>),
    Markdown(String),
}

impl Outcome {
    fn to_json(&self) -> Value {
        match self {
            Self::Comparisons(rows) => rows.iter().map(Comparison::to_json).collect(),
            Self::Markdown(table) => table.as_str().into(),
        }
    }

    fn from_json(json: Value) -> Result<Self> {
        match json {
            Value::Array(rows) => {
                let rows = rows.into_iter().map(Comparison::from_json);
                Ok(Self::Comparisons(rows.collect::<Result<_>>()?))
            }
            Value::String(table) => Ok(Self::Markdown(table)),
            other => bail!("{other} is no benchmark's outcome"),
        }
    }
}

fn folder(bench: &Bench<'_>) -> PathBuf {
    bench.data.join("finished")
}

/// The outcome that was kept under `name` since `tallow` was built, or else that of `run`.
pub fn kept_or_run(
    bench: &Bench<'_>,
    name: &str,
    run: impl FnOnce() -> Result<Outcome>,
) -> Result<Outcome> {
    let path = folder(bench).join(format!("{name}.json"));
    if path.exists() && path.metadata()?.modified()? > bench.tallow.metadata()?.modified()? {
        eprintln!("kept from the run that stopped; remove {} to measure again", path.display());
        return Outcome::from_json(serde_json::from_str(&bench.sh.read_file(path)?)?);
    }
    let outcome = run()?;
    bench.sh.write_file(path, outcome.to_json().to_string())?;
    Ok(outcome)
}

/// Makes the next whole run begin anew.
pub fn forget(bench: &Bench<'_>) -> Result<()> {
    Ok(bench.sh.remove_path(folder(bench))?)
}
