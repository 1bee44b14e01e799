//! Where a row is stored, in the words of its users.

use std::path::Path;

use tallow_tokens::TokenRows;

pub(super) fn noun(rows: &TokenRows) -> &'static str {
    if rows.are_records() { "record" } else { "row" }
}

pub(super) fn describe(rows: &TokenRows, row: u64) -> Option<String> {
    if rows.are_records() {
        let (path, number) = locate_record(rows, row)?;
        return Some(format!("record {number} of {}", path.display()));
    }
    let (file, tokens) = rows.locate(row).ok()?.into_iter().next()?;
    Some(format!("the row at token {} of {}", tokens.start, file.path().display()))
}

/// The shard that holds a record of the split, and the record's number there.
pub(crate) fn locate_record(rows: &TokenRows, mut number: u64) -> Option<(&Path, u64)> {
    for (path, records) in rows.shards() {
        if number < records {
            return Some((path, number));
        }
        number -= records;
    }
    None
}
