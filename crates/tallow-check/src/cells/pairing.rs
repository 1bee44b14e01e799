//! Looks for a column of `obs` that pairs ought to be matched on.
//!
//! Many columns rightly differ between a control and a perturbed cell, such as the guide or the
//! dose. So a column is reported only if the controls have the same labels in it as the targets,
//! and if either its name or the controls' expression says that its labels are different kinds of
//! cell.

use std::collections::HashMap;

use tallow_cells::{Census, GrnDataset, Labels};

use super::drawn::Sample;
use crate::finding::Finding;

const MOST_COLUMNS: usize = 64;
const MOST_LABELS: usize = 128;
/// A column is named as a kind of cell if its name has one of these, ignoring case and punctuation.
const KINDS_OF_CELL: [&str; 5] = ["cellline", "celltype", "donor", "patient", "tissue"];
/// A column is reported only if at least this share of the targets have a label that a control has.
const SHARED_LABELS: f64 = 0.9;
/// A column is reported only if control and target disagree in at least this share of the pairs.
const DISAGREEING: f64 = 0.1;
/// A column that explains this share of the controls' variance is taken to be a kind of cell.
const EXPLAINED: f64 = 0.05;

struct Suspect {
    column: String,
    labels: Labels,
    is_named_as_kind: bool,
    disagreeing: f64,
    explained: f64,
}

/// The column that most needs matching, if any does. The screen must have no matched column, so that
/// its controls are one pool, and `sample` must be of those controls.
pub(super) fn unmatched_column(
    screen: &GrnDataset,
    census: &Census<'_>,
    sample: &Sample,
) -> Option<Finding> {
    let mut columns = screen.data().columns().ok()?;
    columns.sort_by_key(|column| !is_kind_of_cell(column));
    let suspects = columns.into_iter().take(MOST_COLUMNS);
    let suspects = suspects.filter_map(|column| Suspect::of(screen, census, sample, column));
    let rank = |suspect: &Suspect| f64::from(suspect.is_named_as_kind) + suspect.explained;
    // The highest rank wins, and among equal ranks the first column.
    let worst = suspects.min_by(|a, b| rank(b).total_cmp(&rank(a)))?;
    worst.finding(screen, census)
}

fn is_kind_of_cell(column: &str) -> bool {
    let name = column.to_lowercase().replace(|letter: char| !letter.is_alphabetic(), "");
    name == "line" || KINDS_OF_CELL.iter().any(|kind| name.contains(kind))
}

impl Suspect {
    fn of(
        screen: &GrnDataset,
        census: &Census<'_>,
        sample: &Sample,
        column: String,
    ) -> Option<Self> {
        // A column that cannot be read as labels cannot be matched on either.
        if !matches!(screen.data().commonest(&column, MOST_LABELS), Ok(Some(_))) {
            return None;
        }
        let labels = screen.data().labels(&column).ok()?;
        let shares = shares_of_labels(&labels, &census.controls[0]);
        let agreeing = |cell: usize| labels.codes[cell].map_or(0.0, |code| shares[code as usize]);
        let shared = mean_over_pairs(census, |cell| f64::from(agreeing(cell) > 0.0));
        let disagreeing = 1.0 - mean_over_pairs(census, agreeing);
        if shared < SHARED_LABELS || disagreeing < DISAGREEING {
            return None;
        }
        let is_named_as_kind = is_kind_of_cell(&column);
        let explained = explained_variance(screen, &labels, sample);
        let suspect = Self { column, labels, is_named_as_kind, disagreeing, explained };
        (is_named_as_kind || explained >= EXPLAINED).then_some(suspect)
    }

    fn finding(&self, screen: &GrnDataset, census: &Census<'_>) -> Option<Finding> {
        let Self { column, labels, disagreeing, explained, .. } = self;
        let mut targets = census.conditions.iter().flat_map(|(_, cells)| *cells);
        let target = *targets.find(|&&cell| labels.codes[cell].is_some())?;
        let differs = |&&cell: &&usize| labels.codes[cell] != labels.codes[target];
        let control = *census.controls[0].iter().find(differs)?;
        let [target, control] = [target, control].map(|cell| {
            let label = labels.codes[cell].map_or("no label", |code| &labels.names[code as usize]);
            format!("{:?} ({label})", screen.data().cell_name(cell))
        });
        Some(Finding::warning(format!(
            "in {:.0}% of pairs the control has another {column:?} than its target, a column that \
             explains {:.0}% of the controls' variance; {target} may get the control {control}; \
             set `match = {column:?}`",
            100.0 * disagreeing,
            100.0 * explained
        )))
    }
}

fn shares_of_labels(labels: &Labels, cells: &[usize]) -> Vec<f64> {
    let mut shares = vec![0.0; labels.names.len()];
    for code in cells.iter().filter_map(|&cell| labels.codes[cell]) {
        shares[code as usize] += 1.0 / cells.len() as f64;
    }
    shares
}

/// The mean of a function over targets, weighted as batches draw them: every condition equally often, and within it every cell.
fn mean_over_pairs(census: &Census<'_>, of_target: impl Fn(usize) -> f64) -> f64 {
    let mean = |cells: &[usize]| {
        cells.iter().map(|&cell| of_target(cell)).sum::<f64>() / cells.len() as f64
    };
    census.conditions.iter().map(|(_, cells)| mean(cells)).sum::<f64>()
        / census.conditions.len() as f64
}

/// The adjusted R² of an analysis of variance over all genes, which is near 0 for random labels.
/// Values go through asinh, so that a few large counts don't decide it.
fn explained_variance(
    screen: &GrnDataset,
    labels: &Labels,
    Sample { cells, rows }: &Sample,
) -> f64 {
    let genes = screen.data().gene_names().len();
    let mut groups = HashMap::new();
    let mut total = vec![0.0; genes];
    let mut squares = 0.0;
    for (row, &cell) in cells.iter().enumerate() {
        let (count, sums) =
            groups.entry(labels.codes[cell]).or_insert_with(|| (0, vec![0.0; genes]));
        *count += 1;
        for (gene, value) in rows.row(row).filter(|(_, value)| value.is_finite()) {
            let value = f64::from(value.asinh());
            sums[gene as usize] += value;
            total[gene as usize] += value;
            squares += value * value;
        }
    }
    let squares_of_means =
        |count: usize, sums: &[f64]| sums.iter().map(|sum| sum * sum).sum::<f64>() / count as f64;
    let within =
        squares - groups.values().map(|(count, sums)| squares_of_means(*count, sums)).sum::<f64>();
    let overall = squares - squares_of_means(cells.len(), &total);
    let within_variance = within / (cells.len() - groups.len()) as f64;
    let overall_variance = overall / (cells.len() - 1) as f64;
    let unexplained = within_variance / overall_variance;
    if unexplained.is_finite() && overall > 1e-9 * squares {
        (1.0 - unexplained).clamp(0.0, 1.0)
    } else {
        0.0
    }
}
