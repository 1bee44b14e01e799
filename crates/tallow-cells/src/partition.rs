//! Which perturbed cells are for training, which for validation and which for the test.

use std::collections::{BTreeMap, BTreeSet};

use tallow_anndata::internal::listed;
use tallow_files::Split;
use tallow_loader::Rng;

use crate::pool::Pool;
use crate::selection::{cells_labelled, count_of_share};
use crate::{AnnData, Conditions, Error, GrnConfig, HoldOut, Selection};

/// The targets of each split, sorted by label. A condition may have cells in both training and
/// validation, but a condition of the test is in neither.
#[derive(Debug, Default)]
pub(crate) struct Partition {
    pub(crate) train: Vec<Pool>,
    pub(crate) validation: Vec<Pool>,
    pub(crate) test: Vec<Pool>,
}

impl Partition {
    /// Shares out the pools, which are sorted by label, as the config says.
    pub(crate) fn new(
        pools: Vec<Pool>,
        conditions: &Conditions,
        data: &AnnData,
        config: &GrnConfig,
    ) -> Result<Self, Error> {
        let chooser = Chooser { pools: &pools, conditions, data, config };
        let validation = chooser.validation()?;
        let for_test = chooser.test(&validation.chosen)?;

        let mut partition = Self::default();
        for (index, mut pool) in pools.into_iter().enumerate() {
            if for_test.contains(&index) {
                partition.test.push(pool);
                continue;
            }
            let cells: Vec<_> =
                pool.cells.extract_if(.., |cell| validation.has_cell[*cell]).collect();
            if !cells.is_empty() {
                partition.validation.push(Pool {
                    label: pool.label.clone(),
                    ids: pool.ids.clone(),
                    cells,
                });
            }
            if !pool.cells.is_empty() {
                pool.cells.shrink_to_fit();
                partition.train.push(pool);
            }
        }
        Ok(partition)
    }

    pub(crate) fn of(&self, split: Split) -> &[Pool] {
        match split {
            Split::Train => &self.train,
            Split::Val => &self.validation,
            Split::Test => &self.test,
        }
    }

    /// The pools of training, then of validation, then of the test.
    pub(crate) fn all(&self) -> impl Iterator<Item = &Pool> + Clone {
        self.train.iter().chain(&self.validation).chain(&self.test)
    }
}

/// What `hold_out` and `hold_out_within` take.
struct Validation {
    has_cell: Vec<bool>,
    /// The pools that were chosen as conditions, and not merely for having cells of a held-out line.
    chosen: BTreeSet<usize>,
}

/// Applies the config's selections of conditions. It gives pools by their index.
struct Chooser<'a> {
    pools: &'a [Pool],
    conditions: &'a Conditions,
    data: &'a AnnData,
    config: &'a GrnConfig,
}

impl Chooser<'_> {
    fn validation(&self) -> Result<Validation, Error> {
        let mut hold_outs = Vec::new();
        if self.config.hold_out.is_some() {
            hold_outs.push(HoldOut {
                labels: BTreeMap::new(),
                conditions: self.config.hold_out.clone(),
            });
        }
        hold_outs.extend_from_slice(&self.config.hold_out_within);

        let mut validation =
            Validation { has_cell: vec![false; self.data.cells()], chosen: BTreeSet::new() };
        for hold_out in hold_outs {
            let is_within = cells_labelled(self.data, &hold_out.labels)?;
            let mut indices: Vec<_> = (0..self.pools.len()).collect();
            indices.retain(|&index| self.pools[index].cells.iter().any(|&cell| is_within[cell]));
            if indices.is_empty() {
                let cause = format!(
                    "no perturbed cell that is used has {:?}, so none can be held out",
                    hold_out.labels
                );
                return Err(Error::invalid(self.data.path(), cause));
            }
            if let Some(selection) = &hold_out.conditions {
                indices = self.select(selection, indices)?;
                validation.chosen.extend(&indices);
            }
            for &cell in indices.iter().flat_map(|&index| &self.pools[index].cells) {
                validation.has_cell[cell] |= is_within[cell];
            }
        }
        Ok(validation)
    }

    /// The pools of the test, none of which may have been chosen for validation.
    fn test(&self, for_validation: &BTreeSet<usize>) -> Result<BTreeSet<usize>, Error> {
        let all = (0..self.pools.len()).collect();
        let indices = match &self.config.test {
            None => Vec::new(),
            Some(Selection::Share(share)) => self.draw_test(*share, all, for_validation)?,
            Some(selection) => self.select(selection, all)?,
        };
        let indices = BTreeSet::from_iter(indices);
        let in_both: Vec<_> =
            indices.intersection(for_validation).map(|&index| &self.pools[index].label).collect();
        if !in_both.is_empty() {
            let problem = format!(
                "has {}, which hold_out or hold_out_within takes for validation; a condition can be in \
                 only one of the two",
                listed(&in_both)
            );
            return Err(Error::setting("test", problem));
        }
        Ok(indices)
    }

    /// The share is of all conditions, like that of `hold_out`, but is drawn from those that
    /// validation has left.
    fn draw_test(
        &self,
        share: f64,
        all: Vec<usize>,
        for_validation: &BTreeSet<usize>,
    ) -> Result<Vec<usize>, Error> {
        let mut indices = self.with_enough_parts(all)?;
        let count = count_of_share(share, indices.len(), "condition")?;
        indices.retain(|index| !for_validation.contains(index));
        if count > indices.len() {
            let problem =
                format!("needs {count} condition(s), but validation leaves {}", indices.len());
            return Err(Error::setting("test", problem));
        }
        let mut rng = Rng::new(&[self.config.selection_seed]).named("test");
        Ok(rng.choose(&mut indices, count).into())
    }

    /// Those of some pools that a selection takes. Names match in any spelling.
    fn select(&self, selection: &Selection, mut among: Vec<usize>) -> Result<Vec<usize>, Error> {
        let mut selection = selection.clone();
        match &mut selection {
            Selection::Names(names) => {
                for name in names {
                    *name = self.conditions.usual_label(name);
                }
            }
            Selection::Share(_) => among = self.with_enough_parts(among)?,
            Selection::Places(_) => {}
        }
        let labels = among.iter().map(|&index| self.pools[index].label.as_str());
        let positions = selection.among_each(
            labels,
            "condition",
            self.config.selection_seed,
            self.data.path(),
        )?;
        Ok(positions.into_iter().map(|position| among[position]).collect())
    }

    /// Those of some pools that a share is drawn from: they have at least `hold_out_parts` parts.
    fn with_enough_parts(&self, mut among: Vec<usize>) -> Result<Vec<usize>, Error> {
        let least = self.config.hold_out_parts;
        let control = self.conditions.control();
        among.retain(|&index| {
            self.pools[index].ids.iter().filter(|&&id| id != control).count() >= least
        });
        if among.is_empty() {
            let cause = format!("no condition has {least} parts, so none can be held out");
            return Err(Error::invalid(self.data.path(), cause));
        }
        Ok(among)
    }
}
