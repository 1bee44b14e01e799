use std::collections::{BTreeMap, HashMap};

/// A column as text, however it is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Labels {
    /// The labels that cells have, each once, in order of appearance.
    pub names: Vec<String>,
    /// For each cell, its label's index in `names`, or `None` where the value is missing.
    pub codes: Vec<Option<u32>>,
}

impl Labels {
    /// How many cells have each label.
    pub fn counts(&self) -> BTreeMap<&str, usize> {
        let mut counts = vec![0; self.names.len()];
        for &code in self.codes.iter().flatten() {
            counts[code as usize] += 1;
        }
        self.names.iter().map(String::as_str).zip(counts).collect()
    }

    /// The labels of these rows, numbered anew by their appearance.
    pub(crate) fn picked(mut self, rows: impl ExactSizeIterator<Item = usize>) -> Self {
        let mut names = Vec::new();
        let mut codes = Vec::with_capacity(rows.len());
        let mut new_codes = vec![None; self.names.len()];
        for row in rows {
            let Some(old) = self.codes[row] else {
                codes.push(None);
                continue;
            };
            let new = &mut new_codes[old as usize];
            if new.is_none() {
                *new = Some(names.len() as u32);
                names.push(std::mem::take(&mut self.names[old as usize]));
            }
            codes.push(*new);
        }
        Self { names, codes }
    }
}

/// Numbers labels by their first appearance.
pub(crate) struct Coder {
    /// Each key's code, and whether its first label had a `.0` after it.
    codes: HashMap<String, (u32, bool)>,
    /// Whether `1` and `1.0` are one label, since pandas makes floats of integers in a file where
    /// one is missing.
    joins_numbers: bool,
}

impl Coder {
    pub(crate) fn new(joins_numbers: bool) -> Self {
        Self { codes: HashMap::new(), joins_numbers }
    }

    pub(crate) fn len(&self) -> usize {
        self.codes.len()
    }

    /// The label's code, which is the next free one if the label is new.
    pub(crate) fn code(&mut self, label: &str) -> u32 {
        let key = if self.joins_numbers { as_integer(label) } else { label };
        if let Some(&(code, _)) = self.codes.get(key) {
            return code;
        }
        let code = self.codes.len() as u32;
        let is_float = key.len() < label.len();
        self.codes.insert(key.into(), (code, is_float));
        code
    }

    /// The labels by code, each as it was first spelled.
    pub(crate) fn into_names(self) -> Vec<String> {
        let mut names = vec![String::new(); self.codes.len()];
        for (key, (code, is_float)) in self.codes {
            names[code as usize] = if is_float { key + ".0" } else { key };
        }
        names
    }
}

/// `1` for `1.0`, and any other label as it is.
pub fn as_integer(label: &str) -> &str {
    label.strip_suffix(".0").filter(|whole| whole.parse::<i64>().is_ok()).unwrap_or(label)
}
