use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use tallow_runs::{RunInfo, Runs, Summary};

use super::comparison::{Compared, Comparison};
use super::describe::report_damage;
use super::names::{as_key, find_all};
use super::page;
use super::plot::Plot;
use crate::output::Output;
use crate::stderr;
use crate::table::printable;

/// Without `--metric`, the terminal gets this many plots.
const MOST_PLOTS: usize = 4;
/// The scope of telemetry's readings, which are plotted last.
const SYSTEM: &str = "system/";

/// Compare runs: the params that differ, each metric's last and best values, and the curves
#[derive(Args)]
#[command(after_help = "Example:\n  tallow runs compare baseline warm-up --html runs.html")]
pub struct Arguments {
    /// Ids, names, or the starts or ends of ids
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<String>,
    /// Only this metric, or those of this scope; may be repeated
    #[arg(long, value_name = "METRIC")]
    metric: Vec<String>,
    /// Plot on a log scale
    #[arg(long)]
    log: bool,
    /// Also write one page, which loads nothing
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self, folder: &Runs, output: &mut Output) -> Result<()> {
        let runs = read(&find_all(folder, &self.runs)?)?;
        let comparison = Comparison {
            runs: &runs,
            params: differing_params(&runs),
            metrics: self.metrics(&runs)?,
        };
        if let Some(path) = &self.html {
            let is_page =
                |head: &[u8]| String::from_utf8_lossy(head).contains("<title>Tallow runs<");
            tallow_files::check_replaceable(path, "page of `tallow runs compare`", is_page)?;
            tallow_files::write_atomically(path, page::render(&comparison, self.log).as_bytes())?;
        }
        if output.is_json() {
            runs.iter().try_for_each(|run| output.json(&comparison.as_json(run)))?;
        } else {
            output.tables(&[comparison.legend(), comparison.param_table(), comparison.values()])?;
            self.plot(&comparison, output)?;
        }
        report_damage(runs.iter().map(|run| &run.summary))
    }

    fn metrics<'a>(&self, runs: &'a [Compared]) -> Result<Vec<&'a str>> {
        let keys = runs.iter().flat_map(|run| run.summary.metrics.keys());
        let mut keys = Vec::from_iter(BTreeSet::from_iter(keys.map(|key| &**key)));
        for name in &self.metric {
            let is_known = keys.iter().any(|key| is_within(key, name));
            ensure!(is_known, "none of these runs has the metric or the scope {name:?}");
        }
        keys.retain(|key| {
            self.metric.is_empty() || self.metric.iter().any(|name| is_within(key, name))
        });
        keys.sort_by_key(|key| (key.starts_with(SYSTEM), !key.contains("loss")));
        Ok(keys)
    }

    fn plot(&self, comparison: &Comparison<'_>, output: &mut Output) -> Result<()> {
        let most = if self.metric.is_empty() { MOST_PLOTS } else { usize::MAX };
        for key in comparison.metrics.iter().take(most) {
            let series: Vec<_> = comparison.series(key).collect();
            let plot = Plot::of(&series, self.log).render();
            output.text(&format!("\n{}\n{plot}", printable(key)))?;
        }
        output.finish()?;
        if comparison.metrics.len() > most {
            let all = comparison.metrics.len();
            stderr::line(
                "note",
                format!("{most} of {all} metrics are plotted; --metric chooses others"),
            );
        }
        Ok(())
    }
}

fn read(runs: &[RunInfo]) -> Result<Vec<Compared>> {
    const ID_END_CHARS: usize = 6;
    let read_one = |run: &RunInfo| {
        let is_shared = runs.iter().any(|other| other.name == run.name && other.id != run.id);
        let id_end = run.id.char_indices().nth_back(ID_END_CHARS - 1).map_or(0, |(byte, _)| byte);
        let label = match is_shared || run.name.is_empty() {
            true => format!("{} {}", run.name, &run.id[id_end..]),
            false => run.name.clone(),
        };
        Ok(Compared { summary: Summary::read(run)?, run: run.clone(), label })
    };
    runs.iter().map(read_one).collect()
}

/// A param that has changed within a run counts as differing too.
fn differing_params(runs: &[Compared]) -> Vec<&String> {
    let keys = BTreeSet::from_iter(runs.iter().flat_map(|run| run.summary.params.keys()));
    let differs = |key: &&String| {
        let mut values = runs.iter().map(|run| run.summary.params.get(*key));
        let first = values.next().flatten();
        first.is_some_and(|first| !first.changes.is_empty()) || values.any(|other| other != first)
    };
    keys.into_iter().filter(differs).collect()
}

fn is_within(key: &str, name: &str) -> bool {
    let rest = key.strip_prefix(as_key(name).trim_end_matches('/'));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
