//! The setting `hold_out_within`.

use std::collections::BTreeMap;

use derive_setters::Setters;
use serde::{Deserialize, Serialize};

use crate::Selection;

/// The perturbed cells of a cell line or the like, kept for validation. Its controls are not held out.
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
