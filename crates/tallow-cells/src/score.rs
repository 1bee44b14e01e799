//! How well predicted cells reproduce each held-out condition's mean change in expression.

use std::collections::BTreeMap;
use std::sync::Arc;

use ndarray::{Array1, ArrayView1, ArrayView2};
use tallow_files::Split;

use crate::Error;
use crate::screen::Screen;

/// How many cells are read at a time for a mean.
const CELLS_AT_ONCE: usize = 256;

/// Collects predictions for the held-out conditions, and [scores](Self::score) them.
///
/// A condition's *change* is its mean expression less that of all the controls of its group, on the
/// evaluation's genes. A condition that is held out in several groups is scored in each.
#[derive(Debug)]
pub struct ChangeScorer {
    screen: Arc<Screen>,
    /// The mean of each group's controls.
    controls: Vec<Array1<f64>>,
    /// By condition and then by group.
    held_out: BTreeMap<String, BTreeMap<usize, HeldOut>>,
}

/// One condition in one group.
#[derive(Debug)]
struct HeldOut {
    change: Array1<f64>,
    baseline: f64,
    predicted: Mean,
}

/// Pearson correlations of predicted changes with the true ones, over genes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ChangeScore {
    /// The mean over the conditions.
    pub pearson: f64,
    /// The same for predicting the training conditions' mean change, which a model should beat. It is
    /// that of the same group, or of all groups where that one is not trained on.
    pub baseline: f64,
    /// Each condition's correlation, which is the mean over its groups.
    pub conditions: BTreeMap<String, f64>,
}

impl ChangeScorer {
    pub(crate) fn new(screen: Arc<Screen>, split: Split) -> Result<Self, Error> {
        let controls = screen.pools.controls.iter().map(|cells| mean_of(&screen, cells));
        let controls = controls.collect::<Result<Vec<_>, _>>()?;

        let genes = screen.genes.for_evaluation.len();
        let mut trained_in_group = vec![Mean::new(genes); controls.len()];
        let mut trained_anywhere = Mean::new(genes);
        for pool in &screen.pools.targets.train {
            for (group, change) in changes_of(&screen, &pool.cells, &controls)? {
                trained_in_group[group].add(change.view());
                trained_anywhere.add(change.view());
            }
        }

        let mut held_out = BTreeMap::<_, BTreeMap<_, _>>::new();
        for pool in screen.pools.targets.of(split) {
            for (group, change) in changes_of(&screen, &pool.cells, &controls)? {
                let own = &trained_in_group[group];
                let trained = if own.count > 0 { own } else { &trained_anywhere };
                let baseline = pearson(&trained.value(), &change);
                let entry = HeldOut { change, baseline, predicted: Mean::new(genes) };
                held_out.entry(pool.label.clone()).or_default().insert(group, entry);
            }
        }
        Ok(Self { screen, controls, held_out })
    }

    /// Adds what a model predicts for some controls under a condition. `cells` are their rows in the
    /// file, without filler, and `predicted` has a row for each. Controls of a group in which the
    /// condition is not held out are passed over.
    pub fn add(
        &mut self,
        condition: &str,
        cells: &[usize],
        predicted: ArrayView2<'_, f32>,
    ) -> Result<(), Error> {
        let expected = (cells.len(), self.screen.genes.for_evaluation.len());
        if predicted.dim() != expected {
            let problem =
                format!("must be {expected:?}, cells by genes, not {:?}", predicted.dim());
            return Err(Error::setting("the prediction", problem));
        }
        let all = self.screen.layer.data.cells();
        if let Some(cell) = cells.iter().find(|&&cell| cell >= all) {
            return Err(Error::setting("a cell", format!("must be below {all}, not {cell}")));
        }
        let conditions = &self.screen.pools.conditions;
        let label = conditions.ids(condition).map(|ids| conditions.label(&ids));
        let Some(groups) = label.and_then(|label| self.held_out.get_mut(&label)) else {
            return Err(Error::setting("the condition", format!("{condition:?} is not held out")));
        };
        for (&cell, row) in cells.iter().zip(predicted.outer_iter()) {
            let group = self.screen.pools.groups.of(cell);
            if let Some(held_out) = group.and_then(|group| groups.get_mut(&group)) {
                held_out.predicted.add(row);
            }
        }
        Ok(())
    }

    /// The score of all that has been added. It is an error if a condition has no prediction in one of
    /// its groups.
    pub fn score(&self) -> Result<ChangeScore, Error> {
        let mut conditions = BTreeMap::new();
        let mut baselines = Vec::new();
        for (label, groups) in &self.held_out {
            let mut correlations = Vec::new();
            for (&group, held_out) in groups {
                if held_out.predicted.count == 0 {
                    let problem =
                        format!("{label:?} has no prediction for the controls of its group");
                    return Err(Error::setting("the condition", problem));
                }
                let change = held_out.predicted.value() - &self.controls[group];
                correlations.push(pearson(&change, &held_out.change));
            }
            conditions.insert(label.clone(), average(correlations.into_iter()));
            baselines.push(average(groups.values().map(|held_out| held_out.baseline)));
        }
        Ok(ChangeScore {
            pearson: average(conditions.values().copied()),
            baseline: average(baselines.into_iter()),
            conditions,
        })
    }
}

/// The mean of some rows.
#[derive(Clone, Debug)]
struct Mean {
    sum: Array1<f64>,
    count: usize,
}

impl Mean {
    fn new(genes: usize) -> Self {
        Self { sum: Array1::zeros(genes), count: 0 }
    }

    fn add<T: Copy + Into<f64>>(&mut self, row: ArrayView1<'_, T>) {
        self.sum.zip_mut_with(&row, |sum, &value| *sum += value.into());
        self.count += 1;
    }

    fn value(&self) -> Array1<f64> {
        &self.sum / self.count.max(1) as f64
    }
}

fn mean_of(screen: &Screen, cells: &[usize]) -> Result<Array1<f64>, Error> {
    let genes = &screen.genes.for_evaluation;
    let mut mean = Mean::new(genes.len());
    for some in cells.chunks(CELLS_AT_ONCE) {
        let [values] = screen.values([some], genes);
        for row in values?.outer_iter() {
            mean.add(row);
        }
    }
    Ok(mean.value())
}

/// The change of one condition's cells, in each group that has any.
fn changes_of(
    screen: &Screen,
    cells: &[usize],
    controls: &[Array1<f64>],
) -> Result<Vec<(usize, Array1<f64>)>, Error> {
    let mut by_group = BTreeMap::<_, Vec<_>>::new();
    for &cell in cells {
        if let Some(group) = screen.pools.groups.of(cell) {
            by_group.entry(group).or_default().push(cell);
        }
    }
    let mut changes = Vec::new();
    for (group, cells) in by_group {
        changes.push((group, mean_of(screen, &cells)? - &controls[group]));
    }
    Ok(changes)
}

/// It is 0 where either is constant, as when a model predicts no change.
fn pearson(first: &Array1<f64>, second: &Array1<f64>) -> f64 {
    let first = first - average(first.iter().copied());
    let second = second - average(second.iter().copied());
    let spread = (first.dot(&first) * second.dot(&second)).sqrt();
    if spread == 0.0 { 0.0 } else { first.dot(&second) / spread }
}

fn average(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len();
    values.sum::<f64>() / count as f64
}
