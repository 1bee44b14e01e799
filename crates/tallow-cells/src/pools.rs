//! Which cells may be drawn, and as what.

use std::collections::BTreeMap;

use tallow_loader::{Fingerprint, Rng};

use crate::{AnnData, Census, Conditions, Error, GrnConfig, Selection};

#[derive(Debug)]
pub(crate) struct Pools {
    pub(crate) conditions: Conditions,
    /// Both sorted by label.
    pub(crate) train: Vec<Pool>,
    pub(crate) held_out: Vec<Pool>,
    /// For each group of the matched column, its control cells.
    controls: Vec<Vec<usize>>,
    /// For each cell of the file, its group.
    groups: Vec<Option<u32>>,
    unlabelled: Vec<usize>,
    unmatched: Vec<usize>,
}

/// The cells of one condition.
#[derive(Debug)]
pub(crate) struct Pool {
    pub(crate) label: String,
    pub(crate) ids: Vec<u32>,
    pub(crate) cells: Vec<usize>,
}

impl Pools {
    pub(crate) fn new(data: &AnnData, config: &GrnConfig) -> Result<Self, Error> {
        let (path, labels) = (data.path(), data.labels(&config.condition)?);
        let conditions = Conditions::new(
            labels.names.iter().map(String::as_str),
            config.control.as_deref(),
            &config.separator,
        );
        let conditions = conditions.ok_or_else(|| {
            let there: Vec<_> = labels.counts().into_keys().map(Into::into).collect();
            Error::missing(
                path,
                "control label",
                config.control.as_deref().unwrap_or("control"),
                &there,
            )
        })?;
        let matched =
            config.match_column.as_deref().map(|column| data.labels(column)).transpose()?;
        let mut controls =
            vec![Vec::new(); matched.as_ref().map_or(1, |groups| groups.names.len())];
        let groups =
            matched.map_or_else(|| vec![Some(0); labels.codes.len()], |groups| groups.codes);

        let ids: Vec<_> = labels.names.iter().map(|label| conditions.ids(label)).collect();
        let mut targets = BTreeMap::<_, Vec<_>>::new();
        let mut unlabelled = Vec::new();
        for cell in selected_cells(data, config)? {
            match labels.codes[cell].and_then(|code| ids[code as usize].as_ref()).zip(groups[cell])
            {
                Some((ids, group)) if ids[0] == conditions.control() => {
                    controls[group as usize].push(cell)
                }
                Some((ids, _)) => targets.entry(ids).or_default().push(cell),
                None => unlabelled.push(cell),
            }
        }
        let mut pools = Vec::new();
        let mut unmatched = Vec::new();
        for (ids, mut cells) in targets {
            let lacks_controls = |cell: &mut usize| {
                groups[*cell].is_none_or(|group| controls[group as usize].is_empty())
            };
            unmatched.extend(cells.extract_if(.., lacks_controls));
            pools.extend((!cells.is_empty()).then(|| Pool {
                label: conditions.label(ids),
                ids: ids.clone(),
                cells,
            }));
        }
        if pools.is_empty() {
            let cause = if !unmatched.is_empty() {
                "no perturbed cell has a control cell to pair with"
            } else {
                "there is no perturbed cell"
            };
            return Err(Error::invalid(
                path,
                format!("obs/{}: among the selected cells, {cause}", config.condition),
            ));
        }
        for (count, why) in [
            (unlabelled.len(), "have no condition or no group"),
            (unmatched.len(), "have no control in their group"),
        ] {
            if count > 0 {
                log::warn!("{}: {count} cell(s) are left out, since they {why}", path.display());
            }
        }

        pools.sort_by(|a, b| a.label.cmp(&b.label));
        let held = held_out_labels(&pools, &conditions, data, config)?;
        let (held_out, train) =
            pools.into_iter().partition(|pool| held.binary_search(&pool.label).is_ok());
        Ok(Self { conditions, train, held_out, controls, groups, unlabelled, unmatched })
    }

    pub(crate) fn census(&self) -> Census<'_> {
        let pools = self.train.iter().chain(&self.held_out);
        Census {
            conditions: pools.map(|pool| (pool.label.as_str(), &pool.cells[..])).collect(),
            controls: &self.controls,
            unlabelled: &self.unlabelled,
            unmatched: &self.unmatched,
        }
    }

    pub(crate) fn draw_source(&self, target: usize, rng: &mut Rng) -> usize {
        let controls = &self.controls[self.groups[target].unwrap_or(0) as usize];
        controls[rng.below(controls.len())]
    }

    /// Every cell that a batch may hold: the targets, then the controls of their groups.
    pub(crate) fn drawable(&self) -> Vec<usize> {
        let mut cells: Vec<_> =
            self.train.iter().chain(&self.held_out).flat_map(|pool| pool.cells.clone()).collect();
        let mut is_new = vec![true; self.controls.len()];
        let groups = cells
            .iter()
            .filter_map(|&cell| self.groups[cell])
            .filter(|&group| std::mem::take(&mut is_new[group as usize]));
        let controls: Vec<_> =
            groups.flat_map(|group| self.controls[group as usize].clone()).collect();
        cells.extend(controls);
        cells
    }

    /// A hash of all that decides which pairs are drawn.
    pub(crate) fn fingerprint(&self, cell_names: &[String]) -> Fingerprint {
        let mut fingerprint = Fingerprint::new().number(self.train.len() as u64);
        for pool in self.train.iter().chain(&self.held_out) {
            fingerprint = fingerprint.text(&pool.label).number(pool.cells.len() as u64);
        }
        for cell in self.drawable() {
            let group = self.groups[cell].unwrap_or(0);
            fingerprint = fingerprint.text(&cell_names[cell]).number(group.into());
        }
        fingerprint
    }
}

fn selected_cells(data: &AnnData, config: &GrnConfig) -> Result<Vec<usize>, Error> {
    let among = |selection: &Selection, names, what| {
        selection.among(names, what, config.selection_seed, data.path())
    };
    let mut cells = among(
        config.select_cells.as_ref().unwrap_or(&Selection::Share(1.0)),
        data.cell_names(),
        "cell",
    )?;
    for (column, wanted) in &config.select_labels {
        let labels = data.labels(column)?;
        let wanted =
            Selection::Names(wanted.clone()).among(&labels.names, "label", 0, data.path())?;
        cells.retain(|&cell| {
            labels.codes[cell].is_some_and(|code| wanted.binary_search(&(code as usize)).is_ok())
        });
    }
    Ok(cells)
}

/// Sorted, as `pools` are.
fn held_out_labels(
    pools: &[Pool],
    conditions: &Conditions,
    data: &AnnData,
    config: &GrnConfig,
) -> Result<Vec<String>, Error> {
    let usual = |name: &String| {
        conditions.ids(name).map_or_else(|| name.clone(), |ids| conditions.label(&ids))
    };
    let (selection, least_parts) = match &config.hold_out {
        None => return Ok(Vec::new()),
        Some(Selection::Names(names)) => (Selection::Names(names.iter().map(usual).collect()), 0),
        Some(share @ Selection::Share(_)) => (share.clone(), config.hold_out_parts),
        Some(places) => (places.clone(), 0),
    };
    let parts = |pool: &Pool| pool.ids.iter().filter(|&&id| id != conditions.control()).count();
    let labels: Vec<_> = pools
        .iter()
        .filter(|pool| parts(pool) >= least_parts)
        .map(|pool| pool.label.clone())
        .collect();
    if labels.is_empty() {
        return Err(Error::invalid(
            data.path(),
            format!("no condition has {least_parts} parts, so none can be held out"),
        ));
    }
    let places = selection.among(&labels, "condition", config.selection_seed, data.path())?;
    Ok(places.into_iter().map(|place| labels[place].clone()).collect())
}
