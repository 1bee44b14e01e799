//! Compares a batch's rows with their ids as they are stored.

use anyhow::{Result, ensure};
use ndarray::s;
use tallow_tokens::{TokenBatch, TokenConfig, TokenRows};

/// The number of each row that is not filler.
pub(crate) fn real_numbers(batch: &TokenBatch) -> &[u64] {
    &batch.rows[..batch.real_rows]
}

/// The inputs are the stored `ids`, and the labels the same shifted by one. `name` is the row's.
pub(crate) fn verify_ids(batch: &TokenBatch, row: usize, ids: &[i64], name: &str) -> Result<()> {
    let length = ids.len().saturating_sub(1).min(batch.inputs.ncols());
    for (kind, array, shift) in [("inputs", &batch.inputs, 0), ("labels", &batch.labels, 1)] {
        let found = array.slice(s![row, ..length]).into_iter().map(|&id| i64::from(id));
        let stored = ids.iter().copied().skip(shift).take(length);
        ensure!(found.eq(stored), "the {kind} of {name} are not its stored ids");
    }
    Ok(())
}

/// As [`verify_mask`]. With a mask in the files, or a `pad_id` that is text too, the ids alone
/// don't say which stored labels count.
pub(crate) fn verify_mask_for(
    rows: &TokenRows,
    config: &TokenConfig,
    batch: &TokenBatch,
    row: usize,
    ids: &[i64],
    name: &str,
) -> Result<()> {
    if rows.is_masked() || config.pads_with_text() {
        return verify_mask(batch, row, ids, None, true, name);
    }
    verify_mask(batch, row, ids, config.pad_id, false, name)
}

/// A label counts if it is stored and is not padding. With no mask, all count.
pub(crate) fn verify_mask(
    batch: &TokenBatch,
    row: usize,
    ids: &[i64],
    pad_id: Option<u32>,
    may_hide_more: bool,
    name: &str,
) -> Result<()> {
    for position in 0..batch.labels.ncols() {
        let is_real = ids.get(position + 1).is_some_and(|&id| Some(id) != pad_id.map(i64::from));
        let counts = batch.mask.as_ref().is_none_or(|mask| mask[(row, position)] == 1);
        ensure!(
            counts == is_real || (is_real && may_hide_more),
            "the mask of {name} {} at position {position}",
            if counts { "counts padding" } else { "hides a real label" }
        );
    }
    Ok(())
}
