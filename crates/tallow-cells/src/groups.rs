//! The groups within which a source must agree with its target.

use std::collections::HashMap;

use crate::conditions::conditions_of;
use crate::{AnnData, Error, GrnConfig, Labels};

const NONE: u32 = u32::MAX;

/// A group is one combination of labels in the matched columns. They are numbered by appearance.
#[derive(Debug)]
pub(crate) struct Groups {
    /// Each cell's. Empty if all are in one.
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
            let mut numbers = HashMap::new();
            let refined = |(cell, code): (usize, Option<u32>)| {
                let Some(both) = groups.of(cell).zip(code) else { return NONE };
                let next = numbers.len() as u32;
                *numbers.entry(both).or_insert(next)
            };
            let mut of_cells: Vec<_> =
                data.labels(column)?.codes.into_iter().enumerate().map(refined).collect();
            of_cells.shrink_to_fit();
            groups = Self { of_cells, count: numbers.len() };
        }
        Ok(groups)
    }

    /// `None` if the cell lacks a label.
    pub(crate) fn of(&self, cell: usize) -> Option<usize> {
        self.of_cells.get(cell).map_or(Some(0), |&group| (group != NONE).then_some(group as usize))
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

impl AnnData {
    /// The groups of the config's matched columns, sorted, whatever it selects. It reads only `obs`.
    pub fn groups(&self, config: &GrnConfig) -> Result<Vec<Group>, Error> {
        let labels = self.labels(&config.condition)?;
        let (conditions, _) = conditions_of(&labels, self, config)?;
        let is_control =
            |label: &String| conditions.ids(label).map(|_| conditions.is_control(label));
        let kinds: Vec<_> = labels.names.iter().map(is_control).collect();
        let of_cells = Groups::new(self, config.matched())?;
        let mut groups =
            vec![Group { labels: Vec::new(), controls: 0, perturbed: 0 }; of_cells.count];
        let mut members = vec![0; of_cells.count];
        for (cell, code) in labels.codes.into_iter().enumerate() {
            let Some(group) = of_cells.of(cell) else { continue };
            members[group] = cell;
            match code.and_then(|code| kinds[code as usize]) {
                Some(true) => groups[group].controls += 1,
                Some(false) => groups[group].perturbed += 1,
                None => {}
            }
        }
        for column in config.matched() {
            let Labels { names, codes } = self.labels(column)?;
            for (group, &cell) in groups.iter_mut().zip(&members) {
                group.labels.extend(codes[cell].map(|code| names[code as usize].clone()));
            }
        }
        groups.sort_by(|a, b| a.labels.cmp(&b.labels));
        Ok(groups)
    }
}
