//! What the readers hand over: one document at a time, not yet tokenised.

use std::fmt;

use minijinja::Value;

/// Tokenising takes memory in proportion to a document, on each thread.
pub(super) const MAX_DOCUMENT_BYTES: usize = 16 << 20;
/// The column whose tools go to the chat template beside the messages.
pub(super) const TOOLS: &str = "tools";
pub(super) const MESSAGES: &str = "messages";
/// Unless a column is named, the first of these that a record has is read.
pub(super) const USUAL_COLUMNS: [&str; 2] = [MESSAGES, "text"];

pub(super) enum Content {
    Text(String),
    /// A line of JSON. It is parsed on the thread that tokenises it.
    Json(String),
    /// A map from the names of a table's columns to their values.
    Row(Value),
}

pub(super) struct Record {
    pub(super) position: Position,
    pub(super) content: Content,
    /// About what it takes in memory.
    pub(super) bytes: usize,
}

/// Where a record is in its file.
#[derive(Clone, Copy)]
pub(super) enum Position {
    /// From 1, as editors count.
    Line(u64),
    /// From 0, as `datasets` counts.
    Row(u64),
}

impl fmt::Display for Position {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(line) => write!(formatter, "line {line}"),
            Self::Row(row) => write!(formatter, "row {row}"),
        }
    }
}

/// Takes a record and the share of its file that has been read, and says whether to go on.
pub(super) type Visit<'a> = &'a mut dyn FnMut(Record, f64) -> bool;

pub(super) fn too_long(position: Position) -> String {
    format!("at {position}: the document is past the limit of {} MiB", MAX_DOCUMENT_BYTES >> 20)
}
