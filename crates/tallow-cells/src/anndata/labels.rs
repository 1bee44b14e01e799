use std::collections::{BTreeMap, HashMap};

/// A column as text, however it is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Labels {
    /// The labels that cells have, each once, in order of appearance.
    pub names: Vec<String>,
    /// For each cell, its label's place in `names`, or `None` where the value is missing.
    pub codes: Vec<Option<u32>>,
}

impl Labels {
    /// How many cells have each label.
    pub fn counts(&self) -> BTreeMap<&str, usize> {
        let mut counts = vec![0; self.names.len()];
        self.codes.iter().flatten().for_each(|&code| counts[code as usize] += 1);
        self.names.iter().map(String::as_str).zip(counts).collect()
    }

    /// The labels of these rows, numbered anew by their appearance.
    pub(crate) fn picked(mut self, rows: impl Iterator<Item = usize>) -> Self {
        let mut names = Vec::new();
        let mut new_codes = vec![None; self.names.len()];
        let mut new_code = |code: u32| {
            *new_codes[code as usize].get_or_insert_with(|| {
                names.push(std::mem::take(&mut self.names[code as usize]));
                names.len() as u32 - 1
            })
        };
        let codes = rows.map(|row| self.codes[row].map(&mut new_code)).collect();
        Self { names, codes }
    }
}

/// Numbers labels by their first appearance.
#[derive(Default)]
pub(super) struct Coder(HashMap<String, u32>);

impl Coder {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn code(&mut self, label: &str) -> u32 {
        let next = self.0.len() as u32;
        self.0.get(label).copied().unwrap_or_else(|| *self.0.entry(label.into()).or_insert(next))
    }

    pub(super) fn into_names(self) -> Vec<String> {
        let mut names = vec![String::new(); self.0.len()];
        self.0.into_iter().for_each(|(name, code)| names[code as usize] = name);
        names
    }
}
