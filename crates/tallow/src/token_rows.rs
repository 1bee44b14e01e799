//! Prints a batch of token rows, for `tallow tokens batches` and `tallow go batches`.

use anyhow::Result;
use serde::Serialize;
use tallow_tokens::TokenBatch;

use crate::batches::nested;
use crate::output::Output;
use crate::table::abridged;

/// How a command names the rows of its batches.
#[derive(Clone, Copy, PartialEq)]
pub enum Numbering {
    /// `records`.
    Records,
    /// `sources` and `rows`.
    Rows,
}

#[derive(Serialize)]
struct Line<'a, Ids, Mask> {
    inputs: Ids,
    labels: Ids,
    #[serde(skip_serializing_if = "Option::is_none")]
    mask: Option<Mask>,
    #[serde(skip_serializing_if = "Option::is_none")]
    positions: Option<Ids>,
    #[serde(skip_serializing_if = "Option::is_none")]
    segments: Option<Ids>,
    #[serde(skip_serializing_if = "Option::is_none")]
    records: Option<&'a [u64]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sources: Option<&'a [usize]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rows: Option<&'a [u64]>,
    filler: usize,
}

/// Filler rows are counted and not printed. The mask is printed only if rows `may_be_padded`, or if
/// it hides a token in a real row.
pub fn print(
    output: &mut Output,
    batch: &TokenBatch,
    numbering: Numbering,
    may_be_padded: bool,
) -> Result<()> {
    let real = batch.real_rows;
    let seq_len = batch.inputs.ncols();
    let shows_mask = may_be_padded || batch.real_tokens() < real * seq_len;
    let numbers = &batch.rows[..real];
    let sources = &batch.sources[..real];
    let mut line = Line {
        inputs: nested(&batch.inputs, real),
        labels: nested(&batch.labels, real),
        mask: batch.mask.as_ref().filter(|_| shows_mask).map(|mask| nested(mask, real)),
        positions: batch.positions.as_ref().map(|positions| nested(positions, real)),
        segments: batch.segments.as_ref().map(|segments| nested(segments, real)),
        records: None,
        sources: None,
        rows: None,
        filler: batch.rows.len() - real,
    };
    let shape = ("shape", format!("{real} × {seq_len}"));
    let first_inputs = if real == 0 { String::new() } else { abridged(batch.inputs.row(0)) };
    let first_inputs = ("first inputs", first_inputs);
    if numbering == Numbering::Records {
        line.records = Some(numbers);
        return output.item(&line, [shape, ("records", abridged(numbers)), first_inputs]);
    }
    line.sources = Some(sources);
    line.rows = Some(numbers);
    let cells = [shape, ("sources", abridged(sources)), ("rows", abridged(numbers)), first_inputs];
    output.item(&line, cells)
}
