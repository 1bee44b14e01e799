//! Which perturbed cells are kept from training.

use std::collections::BTreeMap;

use derive_setters::Setters;
use serde::{Deserialize, Serialize};

use crate::pools::Pool;
use crate::selection::cells_labelled;
use crate::{AnnData, Conditions, Error, GrnConfig, Selection};

/// The perturbed cells of a cell line or the like, kept for evaluation. Its controls are not held out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Setters)]
#[setters(prefix = "with_", strip_option)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct HoldOut {
    /// For columns of `obs`, the labels that a cell must have one of.
    pub labels: BTreeMap<String, Vec<String>>,
    /// Among the conditions that those cells have. Default: all.
    #[serde(default)]
    pub conditions: Option<Selection>,
}

impl HoldOut {
    /// The cells with one label.
    pub fn new(column: impl Into<String>, label: impl Into<String>) -> Self {
        Self { labels: [(column.into(), vec![label.into()])].into(), conditions: None }
    }
}

/// The pools to train on, and those that are held out. A condition may be in both. All are sorted
/// by label.
pub(crate) fn split(
    pools: Vec<Pool>,
    conditions: &Conditions,
    data: &AnnData,
    config: &GrnConfig,
) -> Result<[Vec<Pool>; 2], Error> {
    let everywhere = config
        .hold_out
        .clone()
        .map(|held| HoldOut { labels: BTreeMap::new(), conditions: Some(held) });
    let mut is_held = vec![false; data.cells()];
    for hold_out in everywhere.iter().chain(&config.hold_out_within) {
        let is_within = cells_labelled(data, &hold_out.labels)?;
        let mut among: Vec<_> =
            pools.iter().filter(|pool| pool.cells.iter().any(|&cell| is_within[cell])).collect();
        if among.is_empty() {
            let cause = format!(
                "no perturbed cell that is used has {:?}, so none can be held out",
                hold_out.labels
            );
            return Err(Error::invalid(data.path(), cause));
        }
        if let Some(selection) = &hold_out.conditions {
            among = selected(selection, among, conditions, data, config)?;
        }
        among
            .iter()
            .flat_map(|pool| &pool.cells)
            .for_each(|&cell| is_held[cell] |= is_within[cell]);
    }
    let mut sides = [Vec::new(), Vec::new()];
    for mut pool in pools {
        let cells = pool.cells.extract_if(.., |cell| is_held[*cell]).collect();
        let held = Pool { label: pool.label.clone(), ids: pool.ids.clone(), cells };
        pool.cells.shrink_to_fit();
        for (side, pool) in sides.iter_mut().zip([pool, held]) {
            side.extend((!pool.cells.is_empty()).then_some(pool));
        }
    }
    Ok(sides)
}

fn selected<'a>(
    selection: &Selection,
    mut pools: Vec<&'a Pool>,
    conditions: &Conditions,
    data: &AnnData,
    config: &GrnConfig,
) -> Result<Vec<&'a Pool>, Error> {
    let usual = |name: &String| {
        conditions.ids(name).map_or_else(|| name.clone(), |ids| conditions.label(&ids))
    };
    let (selection, least_parts) = match selection {
        Selection::Names(names) => (&Selection::Names(names.iter().map(usual).collect()), 0),
        Selection::Share(_) => (selection, config.hold_out_parts),
        Selection::Places(_) => (selection, 0),
    };
    pools.retain(|pool| {
        pool.ids.iter().filter(|&&id| id != conditions.control()).count() >= least_parts
    });
    if pools.is_empty() {
        let cause = format!("no condition has {least_parts} parts, so none can be held out");
        return Err(Error::invalid(data.path(), cause));
    }
    let labels = pools.iter().map(|pool| pool.label.as_str());
    let places = selection.among_each(labels, "condition", config.selection_seed, data.path())?;
    Ok(places.into_iter().map(|place| pools[place]).collect())
}
