use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::Args;
use tallow_runs::{RunInfo, Runs, Summary};

use super::comparison::{Compared, Comparison};
use super::describe::report_damage;
use super::groups;
use super::names::{as_key, find_all, find_experiment};
use super::page::Page;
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
#[command(after_help = "Examples:
  tallow runs compare baseline warm-up --html runs.html
  tallow runs compare --experiment sweep --group-by lr --html sweep.html")]
pub struct Arguments {
    /// Ids, names, or the starts or ends of ids
    #[arg(value_name = "RUN", required_unless_present = "experiment")]
    runs: Vec<String>,
    /// Every run of this experiment
    #[arg(long, value_name = "NAME", conflicts_with = "runs")]
    experiment: Option<String>,
    /// Give the mean and the range of the runs that share this param's value
    #[arg(long, value_name = "PARAM")]
    group_by: Option<String>,
    /// Only this metric or image, or those of this scope; may be repeated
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
        let found = match &self.experiment {
            Some(experiment) => find_experiment(folder, experiment)?,
            None => find_all(folder, &self.runs)?,
        };
        let mut page =
            self.html.as_ref().map(|path| Page::create(path, found.len())).transpose()?;
        let mut runs = Vec::new();
        for run in &found {
            let mut compared = self.read(run, label_of(run, &found))?;
            if let Some(page) = &mut page {
                page.add_run(&compared)?;
            }
            keep_first_curves(&mut compared.summary, self.most_plots(output));
            runs.push(compared);
        }
        self.check_names(&runs)?;
        let keys = runs.iter().flat_map(|run| run.wholes.keys());
        let comparison = Comparison {
            runs: &runs,
            params: differing_params(&runs),
            metrics: in_order(keys).into_iter().map(|key| &**key).collect(),
            group_by: self.group_by.as_ref(),
        };
        if let Some(page) = page {
            page.finish(&comparison, self.log)?;
        }
        if output.is_json() {
            for run in &runs {
                output.json(&comparison.as_json(run))?;
            }
        } else {
            let values = match &self.group_by {
                Some(param) => groups::table(&comparison, param),
                None => comparison.values(),
            };
            output.tables(&[comparison.legend(), comparison.param_table(), values])?;
            self.plot(&comparison, output)?;
        }
        report_damage(runs.iter().map(|run| &run.summary))
    }

    fn read(&self, run: &RunInfo, label: String) -> Result<Compared> {
        let mut summary = Summary::read(run)?;
        summary.metrics.retain(|key, _| self.is_wanted(key));
        summary.images.retain(|key, _| self.is_wanted(key));
        let metrics = summary.metrics.iter();
        let wholes = metrics.filter_map(|(key, series)| Some((Arc::clone(key), series.whole()?)));
        Ok(Compared { wholes: wholes.collect(), summary, run: run.clone(), label })
    }

    fn is_wanted(&self, key: &str) -> bool {
        self.metric.is_empty() || self.metric.iter().any(|name| is_within(key, name))
    }

    fn check_names(&self, runs: &[Compared]) -> Result<()> {
        for name in &self.metric {
            let mut keys =
                runs.iter().flat_map(|run| run.wholes.keys().chain(run.summary.images.keys()));
            let is_known = keys.any(|key| is_within(key, name));
            ensure!(is_known, "none of these runs has the metric or the scope {name:?}");
        }
        if let Some(param) = &self.group_by {
            let is_known = runs.iter().any(|run| run.summary.params.contains_key(param));
            let differing = differing_params(runs);
            ensure!(
                is_known,
                "none of these runs has the param {param:?}; they differ in {differing:?}"
            );
        }
        Ok(())
    }

    fn most_plots(&self, output: &Output) -> usize {
        if output.is_json() {
            0
        } else if self.metric.is_empty() {
            MOST_PLOTS
        } else {
            usize::MAX
        }
    }

    fn plot(&self, comparison: &Comparison<'_>, output: &mut Output) -> Result<()> {
        let most = self.most_plots(output);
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

fn label_of(run: &RunInfo, all: &[RunInfo]) -> String {
    const ID_END_CHARS: usize = 6;
    let is_shared = all.iter().any(|other| other.name == run.name && other.id != run.id);
    if !is_shared && !run.name.is_empty() {
        return run.name.clone();
    }
    let id_end = run.id.char_indices().nth_back(ID_END_CHARS - 1).map_or(0, |(byte, _)| byte);
    format!("{} {}", run.name, &run.id[id_end..])
}

/// The distinct keys, with losses first and telemetry last.
fn in_order<'a>(keys: impl Iterator<Item = &'a Arc<str>>) -> Vec<&'a Arc<str>> {
    let mut keys = Vec::from_iter(BTreeSet::from_iter(keys));
    keys.sort_by_key(|key| (key.starts_with(SYSTEM), !key.contains("loss")));
    keys
}

/// Frees the curves that will not be plotted. This is safe before the other runs are read: a key
/// among the first `count` of all runs is also among the first `count` of each run that has it.
fn keep_first_curves(summary: &mut Summary, count: usize) {
    let kept: BTreeSet<_> =
        in_order(summary.metrics.keys()).into_iter().take(count).cloned().collect();
    summary.metrics.retain(|key, _| kept.contains(key));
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
