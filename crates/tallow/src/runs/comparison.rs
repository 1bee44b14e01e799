//! Several runs side by side, as tables and as JSON.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use tallow_runs::{RunInfo, Sample, Series, Stretch, Summary};

use super::describe::{add_params, extremes_of, run_json, run_row};
use super::plot::mark_of;
use crate::output::json_number;
use crate::table::{Table, significant};

pub(super) struct Compared {
    pub(super) run: RunInfo,
    /// After the run is written to the page, this keeps only the curves that the terminal plots.
    pub(super) summary: Summary,
    /// Each metric's points as one stretch.
    pub(super) wholes: BTreeMap<Arc<str>, Stretch>,
    /// Its name, and the end of its id where another run has that name too.
    pub(super) label: String,
}

pub(super) struct Comparison<'a> {
    pub(super) runs: &'a [Compared],
    /// The params that differ between the runs.
    pub(super) params: Vec<&'a String>,
    /// Losses first, and telemetry last.
    pub(super) metrics: Vec<&'a str>,
    pub(super) group_by: Option<&'a String>,
}

impl Comparison<'_> {
    /// Each run's series of this plotted metric, if it has one.
    pub(super) fn series(&self, key: &str) -> impl Iterator<Item = Option<&Series>> {
        self.runs.iter().map(move |run| run.summary.metrics.get(key))
    }

    pub(super) fn as_json(&self, compared: &Compared) -> Value {
        let Compared { run, summary, wholes, .. } = compared;
        let mut json = run_json(run);
        add_params(&mut json, summary.params.iter().filter(|(key, _)| self.params.contains(key)));
        if let Some(param) = self.group_by {
            json["group"] = group_of(compared, param).into();
        }
        json["metrics"] = json!({});
        for &key in &self.metrics {
            let Some(whole) = wholes.get(key) else { continue };
            let [least, greatest] = extremes_of(whole);
            json["metrics"][key] = json!({
                "last": json_number(whole.last.value), "last_step": whole.last.step,
                "min": json_number(least.value), "min_step": least.step,
                "max": json_number(greatest.value), "max_step": greatest.step,
                "points": whole.points,
            });
        }
        json
    }

    pub(super) fn legend(&self) -> Table {
        let mut table = Table::default();
        for (number, compared) in self.runs.iter().enumerate() {
            let mark = ("mark", mark_of(number).to_string());
            table.push([mark].into_iter().chain(run_row(&compared.run)));
        }
        table
    }

    pub(super) fn param_table(&self) -> Table {
        let mut table = Table::default();
        for &key in &self.params {
            for (number, Compared { summary, .. }) in self.runs.iter().enumerate() {
                let value = summary.params.get(key).map_or("-".into(), ToString::to_string);
                table.push(
                    self.row_start(("param", key), number).into_iter().chain([("value", value)]),
                );
            }
        }
        table
    }

    pub(super) fn values(&self) -> Table {
        let at_step = |sample: Sample| format!("{} @ {}", significant(sample.value), sample.step);
        let mut table = Table::default();
        for &key in &self.metrics {
            for (number, run) in self.runs.iter().enumerate() {
                let whole = run.wholes.get(key);
                let extreme = |side: usize| Some(whole?.extremes?[side]);
                let samples = [
                    ("last", whole.map(|whole| whole.last)),
                    ("min", extreme(0)),
                    ("max", extreme(1)),
                ];
                let cells =
                    samples.map(|(name, sample)| (name, sample.map_or("-".into(), at_step)));
                table.push(self.row_start(("metric", key), number).into_iter().chain(cells));
            }
        }
        table
    }

    /// The key stands only in the first run's row.
    fn row_start(
        &self,
        (kind, key): (&'static str, &str),
        run: usize,
    ) -> [(&'static str, String); 2] {
        let key = if run == 0 { key } else { "" };
        [(kind, key.into()), ("run", format!("{} {}", mark_of(run), self.runs[run].label))]
    }
}

/// The run's value of the param, with any changes. So a run whose learning rate was lowered is not
/// grouped with the runs that kept either rate.
pub(super) fn group_of(run: &Compared, param: &str) -> Option<String> {
    run.summary.params.get(param).map(ToString::to_string)
}
