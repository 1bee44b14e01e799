//! Runs that share a param's value, such as the seeds of one learning rate.

use super::comparison::{Compared, Comparison, group_of};
use crate::table::{Table, significant};

/// For each metric and group, the mean and the range of its runs' last values.
pub(super) fn table(comparison: &Comparison<'_>, param: &str) -> Table {
    let groups = groups(comparison.runs, param);
    let mut table = Table::default();
    for &key in &comparison.metrics {
        for (number, (value, runs)) in groups.iter().enumerate() {
            let wholes = runs.iter().filter_map(|run| run.wholes.get(key));
            let lasts: Vec<_> = wholes.map(|whole| whole.last.value).collect();
            let shown = |value: Option<f64>| value.map_or("-".into(), significant);
            // A NaN stays in the mean, so that a seed which diverged is not hidden.
            let shares = lasts.iter().map(|last| last / lasts.len() as f64);
            table.push([
                ("metric", if number == 0 { key.into() } else { String::new() }),
                ("group", format!("{param}={}", value.as_deref().unwrap_or("-"))),
                ("runs", lasts.len().to_string()),
                ("mean of last", shown(shares.reduce(|sum, share| sum + share))),
                ("least", shown(lasts.iter().copied().reduce(f64::min))),
                ("greatest", shown(lasts.iter().copied().reduce(f64::max))),
            ]);
        }
    }
    table
}

/// In the order of their first runs.
fn groups<'a>(runs: &'a [Compared], param: &str) -> Vec<(Option<String>, Vec<&'a Compared>)> {
    let mut groups = Vec::<(_, Vec<_>)>::new();
    for run in runs {
        let value = group_of(run, param);
        match groups.iter_mut().find(|(other, _)| *other == value) {
            Some((_, members)) => members.push(run),
            None => groups.push((value, vec![run])),
        }
    }
    groups
}
