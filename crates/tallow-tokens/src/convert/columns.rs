//! What the readers of Parquet and Arrow hand over: some rows of the ids and of their masks.

use std::ops::Range;

use crate::mask::MaskKind;

/// Which columns to read. A mask's column is passed over if it is absent or holds no lists.
pub(super) struct Wanted<'a> {
    pub(super) ids: &'a str,
    pub(super) masks: &'a [(String, MaskKind)],
}

/// Some rows of a column of lists. Booleans and floats are 0 or 1.
#[derive(Default)]
pub(super) struct Lists {
    pub(super) values: Vec<i64>,
    /// Where each row's values are. `None` for a row that is null or holds one.
    pub(super) rows: Vec<Option<Range<usize>>>,
}

impl Lists {
    pub(super) fn row(&self, number: usize) -> Option<&[i64]> {
        self.values.get(self.rows.get(number)?.clone()?)
    }
}

/// The same rows of each column that is read.
pub(super) struct Rows {
    pub(super) ids: Lists,
    /// Each with its position among the wanted masks.
    pub(super) masks: Vec<(usize, Lists)>,
    /// The share of the file that has been read with them.
    pub(super) share_read: f64,
}

/// Takes rows, and says whether to go on.
pub(super) type Visit<'a> = &'a mut dyn FnMut(Rows) -> bool;

/// Why a file cannot be read.
pub(super) struct Unreadable(pub(super) String);

impl<E: std::error::Error> From<E> for Unreadable {
    fn from(cause: E) -> Self {
        Self(cause.to_string())
    }
}

impl Unreadable {
    pub(super) fn no_such_column<'a>(column: &str, names: impl Iterator<Item = &'a str>) -> Self {
        let names = names.collect::<Vec<_>>().join(", ");
        if names.is_empty() {
            return Self(format!("there is no column {column:?}, nor any other"));
        }
        Self(format!("there is no column {column:?}; set --column to one of {names}"))
    }

    pub(super) fn no_lists_of_integers(column: &str) -> Self {
        Self(format!("the column {column:?} holds no lists of integers; for text, set --tokenizer"))
    }
}
