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
pub(super) struct Coder {
    /// Each key's code, and whether its first label had a `.0` after it.
    codes: HashMap<String, (u32, bool)>,
    /// Whether `1` and `1.0` are one label, since pandas makes floats of integers in a file where
    /// one is missing.
    joins_numbers: bool,
}

impl Coder {
    pub(super) fn new(joins_numbers: bool) -> Self {
        Self { codes: HashMap::new(), joins_numbers }
    }

    pub(super) fn len(&self) -> usize {
        self.codes.len()
    }

    pub(super) fn code(&mut self, label: &str) -> u32 {
        let key = if self.joins_numbers { as_integer(label) } else { label };
        let new = (self.codes.len() as u32, key.len() < label.len());
        self.codes
            .get(key)
            .copied()
            .unwrap_or_else(|| *self.codes.entry(key.into()).or_insert(new))
            .0
    }

    pub(super) fn into_names(self) -> Vec<String> {
        let mut names = vec![String::new(); self.codes.len()];
        for (key, (code, is_float)) in self.codes {
            names[code as usize] = if is_float { key + ".0" } else { key };
        }
        names
    }
}

/// `1` for `1.0`, and any other label as it is.
pub(crate) fn as_integer(label: &str) -> &str {
    label.strip_suffix(".0").filter(|whole| whole.parse::<i64>().is_ok()).unwrap_or(label)
}
