//! The groups within which a source must agree with its target.

use std::collections::HashMap;

use crate::Labels;

/// Stands for the group of a cell that lacks a label.
const NONE: u32 = u32::MAX;

/// A group is one combination of labels in the matched columns. They are numbered by appearance.
#[derive(Debug)]
pub(crate) struct Groups {
    /// Each cell's group. It is empty where no column is matched, so that all cells are in group 0.
    of_cells: Vec<u32>,
    pub(crate) count: usize,
    /// The matched columns.
    pub(crate) columns: Vec<String>,
}

impl Groups {
    /// One group of all cells.
    pub(crate) fn undivided() -> Self {
        Self { of_cells: Vec::new(), count: 1, columns: Vec::new() }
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
    pub(crate) fn divided_by(mut self, column: &str, labels: &Labels) -> Self {
        let mut numbers = HashMap::new();
        let mut of_cells = Vec::with_capacity(labels.codes.len());
        for (cell, &code) in labels.codes.iter().enumerate() {
            let next = numbers.len() as u32;
            of_cells.push(match self.of(cell).zip(code) {
                Some(group_and_code) => *numbers.entry(group_and_code).or_insert(next),
                None => NONE,
            });
        }
        self.columns.push(column.into());
        Self { of_cells, count: numbers.len(), columns: self.columns }
    }
}
