//! Which cells may be drawn, and as what.

use std::collections::BTreeMap;

use tallow_anndata::internal::listed;
use tallow_loader::{Fingerprint, Rng};

use crate::conditions::conditions_of;
use crate::groups::Groups;
use crate::matching::{Role, groups_for_pairs};
use crate::partition::Partition;
use crate::pool::Pool;
use crate::selection::cells_labelled;
use crate::{AnnData, Census, Conditions, Error, GrnConfig, Labels};

/// How many of the cells that are left out a warning names.
const MOST_NAMED: usize = 3;

#[derive(Debug)]
pub(crate) struct Pools {
    pub(crate) conditions: Conditions,
    pub(crate) targets: Partition,
    /// For each group, its control cells.
    pub(crate) controls: Vec<Vec<usize>>,
    pub(crate) groups: Groups,
    unlabelled: Vec<usize>,
    unmatched: Vec<usize>,
}

impl Pools {
    pub(crate) fn new(data: &AnnData, config: &GrnConfig) -> Result<Self, Error> {
        let labels = data.labels_in_every_file(&config.condition)?;
        let conditions = conditions_of(&labels, data, config)?;
        let is_selected = selected_cells(data, config)?;
        let roles: Vec<_> = labels.names.iter().map(|label| role_of(label, &conditions)).collect();
        let role_of_cell = |cell: usize| match labels.codes[cell] {
            Some(code) if is_selected[cell] => roles[code as usize],
            _ => Role::Unused,
        };
        let groups = groups_for_pairs(data, config, role_of_cell)?;
        let perturbed =
            (0..data.cells()).filter(|&cell| role_of_cell(cell) == Role::Perturbed).count();
        let mut pools = Self {
            conditions,
            targets: Partition::default(),
            controls: vec![Vec::new(); groups.count],
            groups,
            unlabelled: Vec::new(),
            unmatched: Vec::new(),
        };
        let targets = pools.sort_cells(labels, is_selected);
        pools.report(&targets, perturbed, data, config)?;
        pools.targets = Partition::new(targets, &pools.conditions, data, config)?;
        Ok(pools)
    }

    /// Notes the controls and the cells that are left out, and gives the targets.
    fn sort_cells(&mut self, labels: Labels, is_selected: Vec<bool>) -> Vec<Pool> {
        let ids: Vec<_> = labels.names.iter().map(|label| self.conditions.ids(label)).collect();
        let mut targets = BTreeMap::<_, Vec<_>>::new();
        for cell in (0..is_selected.len()).filter(|&cell| is_selected[cell]) {
            let condition = labels.codes[cell].and_then(|code| ids[code as usize].as_ref());
            match condition.zip(self.groups.of(cell)) {
                Some((ids, group)) if ids[0] == self.conditions.control() => {
                    self.controls[group].push(cell)
                }
                Some((ids, _)) => targets.entry(ids).or_default().push(cell),
                None => self.unlabelled.push(cell),
            }
        }
        let mut pools = Vec::new();
        for (ids, mut cells) in targets {
            let unmatched: Vec<_> =
                cells.extract_if(.., |cell| self.controls_of(*cell).is_empty()).collect();
            self.unmatched.extend(unmatched);
            if !cells.is_empty() {
                pools.push(Pool { label: self.conditions.label(ids), ids: ids.clone(), cells });
            }
        }
        pools.sort_by(|a, b| a.label.cmp(&b.label));
        pools
    }

    /// Fails unless most of the `perturbed` cells are targets, and warns of the cells that are left out.
    fn report(
        &self,
        targets: &[Pool],
        perturbed: usize,
        data: &AnnData,
        config: &GrnConfig,
    ) -> Result<(), Error> {
        if targets.is_empty() {
            let cause = if perturbed == 0 {
                "there is no perturbed cell"
            } else {
                "no perturbed cell has a control cell to pair with"
            };
            let cause = format!("obs/{}: among the selected cells, {cause}", config.condition);
            return Err(Error::invalid(data.path(), cause));
        }
        let paired: usize = targets.iter().map(|pool| pool.cells.len()).sum();
        if 2 * paired < perturbed {
            let cause = format!(
                "obs: only {paired} of the {perturbed} perturbed cells have a control that agrees in \
                 {}; `match` on other columns, or leave the rest out with `select_labels`",
                listed(&self.groups.columns)
            );
            return Err(Error::invalid(data.path(), cause));
        }
        for (cells, why) in [
            (&self.unlabelled, "have no condition or no group"),
            (&self.unmatched, "have no control in their group"),
        ] {
            if cells.is_empty() {
                continue;
            }
            let names: Vec<_> =
                cells.iter().take(MOST_NAMED).map(|&cell| data.cell_name(cell)).collect();
            log::warn!(
                "{}: {} cell(s) are left out, since they {why}, such as {}",
                data.path().display(),
                cells.len(),
                listed(&names)
            );
        }
        Ok(())
    }

    pub(crate) fn census(&self) -> Census<'_> {
        Census {
            conditions: self
                .targets
                .all()
                .map(|pool| (pool.label.as_str(), &pool.cells[..]))
                .collect(),
            controls: &self.controls,
            unlabelled: &self.unlabelled,
            unmatched: &self.unmatched,
        }
    }

    /// A random control cell of the target's group.
    pub(crate) fn draw_source(&self, target: usize, rng: &mut Rng) -> usize {
        let controls = self.controls_of(target);
        controls[rng.below(controls.len())]
    }

    /// Every cell that a pair may hold: the targets, then the controls of their groups.
    pub(crate) fn drawable(&self) -> impl Iterator<Item = usize> + Clone {
        let targets = self.targets.all().flat_map(|pool| &pool.cells).copied();
        let mut is_listed = vec![false; self.controls.len()];
        let mut groups = Vec::new();
        for group in targets.clone().filter_map(|cell| self.groups.of(cell)) {
            if !is_listed[group] {
                is_listed[group] = true;
                groups.push(group);
            }
        }
        targets.chain(groups.into_iter().flat_map(|group| &self.controls[group]).copied())
    }

    /// A hash of all that decides which pairs are drawn.
    pub(crate) fn fingerprint(&self, data: &AnnData) -> Fingerprint {
        let mut fingerprint = Fingerprint::new().number(self.targets.train.len() as u64);
        if !self.targets.test.is_empty() {
            fingerprint = fingerprint.text("test").number(self.targets.test.len() as u64);
        }
        for pool in self.targets.all() {
            fingerprint = fingerprint.text(&pool.label).number(pool.cells.len() as u64);
        }
        for cell in self.drawable() {
            let group = self.groups.of(cell).unwrap_or(0);
            fingerprint = fingerprint.text(data.cell_name(cell)).number(group as u64);
        }
        fingerprint
    }

    fn controls_of(&self, cell: usize) -> &[usize] {
        self.groups.of(cell).map_or(&[], |group| &self.controls[group])
    }
}

fn role_of(label: &str, conditions: &Conditions) -> Role {
    match conditions.ids(label) {
        Some(ids) if ids[0] == conditions.control() => Role::Control,
        Some(_) => Role::Perturbed,
        None => Role::Unused,
    }
}

/// For each cell, whether both `select_cells` and `select_labels` keep it.
fn selected_cells(data: &AnnData, config: &GrnConfig) -> Result<Vec<bool>, Error> {
    let Some(selection) = &config.select_cells else {
        return cells_labelled(data, &config.select_labels);
    };
    let names = (0..data.cells()).map(|cell| data.cell_name(cell));
    let cells = selection.among_each(names, "cell", config.selection_seed, data.path())?;
    let is_labelled = cells_labelled(data, &config.select_labels)?;
    let mut is_selected = vec![false; data.cells()];
    for cell in cells {
        is_selected[cell] = is_labelled[cell];
    }
    Ok(is_selected)
}
