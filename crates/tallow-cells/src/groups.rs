//! The groups within which a source must agree with its target.

use std::collections::HashMap;

use crate::conditions::conditions_of;
use crate::{AnnData, Error, GrnConfig, Labels};

/// Stands for the group of a cell that lacks a label.
const NONE: u32 = u32::MAX;

/// A group is one combination of labels in the matched columns. They are numbered by appearance.
#[derive(Debug)]
pub(crate) struct Groups {
    /// Each cell's group. It is empty where no column is matched, so that all cells are in group 0.
    of_cells: Vec<u32>,
    pub(crate) count: usize,
}

impl Groups {
    pub(crate) fn new<'a>(
        data: &AnnData,
        columns: impl Iterator<Item = &'a str>,
    ) -> Result<Self, Error> {
        let mut groups = Self { of_cells: Vec::new(), count: 1 };
        for column in columns {
            groups = groups.divided_by(&data.labels(column)?);
        }
        Ok(groups)
    }

    /// A cell's group, or `None` if the cell lacks a label in a matched column.
    pub(crate) fn of(&self, cell: usize) -> Option<usize> {
        match self.of_cells.get(cell) {
            None => Some(0),
            Some(&NONE) => None,
            Some(&group) => Some(group as usize),
        }
    }

    /// The groups with one more column matched.
    fn divided_by(&self, labels: &Labels) -> Self {
        let mut numbers = HashMap::new();
        let mut of_cells = Vec::with_capacity(labels.codes.len());
        for (cell, &code) in labels.codes.iter().enumerate() {
            let next = numbers.len() as u32;
            of_cells.push(match self.of(cell).zip(code) {
                Some(group_and_code) => *numbers.entry(group_and_code).or_insert(next),
                None => NONE,
            });
        }
        Self { of_cells, count: numbers.len() }
    }
}

/// The cells that have the same labels in the matched columns.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Group {
    /// One for each of those columns.
    pub labels: Vec<String>,
    /// How many are controls.
    pub controls: usize,
    /// How many have another condition.
    pub perturbed: usize,
}

impl Group {
    /// The groups of the config's matched columns, sorted, whatever it selects. It reads only `obs`.
    pub fn all(data: &AnnData, config: &GrnConfig) -> Result<Vec<Self>, Error> {
        let labels = data.labels(&config.condition)?;
        let conditions = conditions_of(&labels, data, config)?;
        let ids: Vec<_> = labels.names.iter().map(|label| conditions.ids(label)).collect();
        let of_cells = Groups::new(data, config.matched())?;
        let mut groups =
            vec![Self { labels: Vec::new(), controls: 0, perturbed: 0 }; of_cells.count];
        // One cell of each group, from which to take the group's labels.
        let mut members = vec![0; of_cells.count];
        for (cell, code) in labels.codes.into_iter().enumerate() {
            let Some(group) = of_cells.of(cell) else { continue };
            members[group] = cell;
            match code.and_then(|code| ids[code as usize].as_ref()) {
                Some(ids) if ids[0] == conditions.control() => groups[group].controls += 1,
                Some(_) => groups[group].perturbed += 1,
                None => {}
            }
        }
        for column in config.matched() {
            let Labels { names, codes, .. } = data.labels(column)?;
            for (group, &cell) in groups.iter_mut().zip(&members) {
                if let Some(code) = codes[cell] {
                    group.labels.push(names[code as usize].clone());
                }
            }
        }
        groups.sort_by(|a, b| a.labels.cmp(&b.labels));
        Ok(groups)
    }
}
