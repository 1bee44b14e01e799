//! Which perturbed cells are trained on, and which are held out.

use std::collections::BTreeMap;

use crate::pool::Pool;
use crate::selection::cells_labelled;
use crate::{AnnData, Conditions, Error, GrnConfig, HoldOut, Selection};

/// The pools to train on, and those that are held out. A condition may be in both. All are sorted
/// by label.
pub(crate) fn partition(
    pools: Vec<Pool>,
    conditions: &Conditions,
    data: &AnnData,
    config: &GrnConfig,
) -> Result<[Vec<Pool>; 2], Error> {
    let is_held = validation_cells(&pools, conditions, data, config)?;
    let mut train = Vec::new();
    let mut held_out = Vec::new();
    for mut pool in pools {
        let cells: Vec<_> = pool.cells.extract_if(.., |cell| is_held[*cell]).collect();
        if !cells.is_empty() {
            held_out.push(Pool { label: pool.label.clone(), ids: pool.ids.clone(), cells });
        }
        if !pool.cells.is_empty() {
            pool.cells.shrink_to_fit();
            train.push(pool);
        }
    }
    Ok([train, held_out])
}

/// For each cell, whether `hold_out` or one of `hold_out_within` takes it.
fn validation_cells(
    pools: &[Pool],
    conditions: &Conditions,
    data: &AnnData,
    config: &GrnConfig,
) -> Result<Vec<bool>, Error> {
    let mut hold_outs = Vec::new();
    if config.hold_out.is_some() {
        hold_outs.push(HoldOut { labels: BTreeMap::new(), conditions: config.hold_out.clone() });
    }
    hold_outs.extend_from_slice(&config.hold_out_within);

    let mut is_held = vec![false; data.cells()];
    for hold_out in hold_outs {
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
        for &cell in among.iter().flat_map(|pool| &pool.cells) {
            is_held[cell] |= is_within[cell];
        }
    }
    Ok(is_held)
}

/// Those of some pools that a selection of conditions takes. Names match in any spelling, and a
/// share is of the conditions that have at least `hold_out_parts` parts.
fn selected<'a>(
    selection: &Selection,
    mut pools: Vec<&'a Pool>,
    conditions: &Conditions,
    data: &AnnData,
    config: &GrnConfig,
) -> Result<Vec<&'a Pool>, Error> {
    let mut selection = selection.clone();
    match &mut selection {
        Selection::Names(names) => {
            for name in names {
                *name = conditions.usual_label(name);
            }
        }
        Selection::Share(_) => {
            let least_parts = config.hold_out_parts;
            let parts_of =
                |pool: &Pool| pool.ids.iter().filter(|&&id| id != conditions.control()).count();
            pools.retain(|pool| parts_of(pool) >= least_parts);
            if pools.is_empty() {
                let cause =
                    format!("no condition has {least_parts} parts, so none can be held out");
                return Err(Error::invalid(data.path(), cause));
            }
        }
        Selection::Places(_) => {}
    }
    let labels = pools.iter().map(|pool| pool.label.as_str());
    let indices = selection.among_each(labels, "condition", config.selection_seed, data.path())?;
    Ok(indices.into_iter().map(|index| pools[index]).collect())
}
