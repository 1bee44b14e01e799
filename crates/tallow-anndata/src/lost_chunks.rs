//! Tells a Zarr chunk that a copy has lost from one that was never written.
//!
//! Zarr writes no file for a chunk that is all its fill value, so a missing file alone proves nothing.
//! Each function here fails where its kind of array cannot have been all fill in that place. Only
//! an array that lacks a file has any of its values read.

use std::collections::HashSet;
use std::ops::Range;

use crate::Error;
use crate::container::{Array, Gap};

/// A gap is suspect only if this many of its values would be expected to differ from the fill. With
/// fewer, it may be all fill by chance.
const TELLING_VALUES: usize = 16;
/// The rows on each side of a column's gap that show how often its label changes.
const BORDER_ROWS: usize = 16;
/// Labels that change this often within those rows are shuffled, not sorted.
const SHUFFLED_CHANGES: usize = 4;
/// The most gaps of a dense matrix whose borders are read, since each border decodes a band of chunks.
const MOST_EXAMINED: usize = 32;

fn missing(gap: &Gap) -> String {
    format!("chunk {:?} is missing (the file {})", gap.position, gap.key)
}

/// The error for a gap that `effect` makes implausible, though not impossible.
fn lost(array: &Array, gap: &Gap, effect: String) -> Error {
    array.invalid(format!(
        "{}, so {effect}; copy the folder again, or set `empty_chunks = true` if that is meant",
        missing(gap)
    ))
}

/// For the names of cells or genes. A gap of one row is allowed where names are numbers, since that
/// name may be 0.
pub(crate) fn check_index(array: &Array) -> Result<(), Error> {
    let is_text = array.element.numbers().is_none();
    match array.gaps()?.iter().find(|gap| is_text || gap.rows.len() > 1) {
        Some(gap) => Err(array.invalid(format!(
            "{}, so rows {:?} have no names; copy the folder again",
            missing(gap),
            gap.rows
        ))),
        None => Ok(()),
    }
}

/// For the categories of a column, no two of which are alike.
pub(crate) fn check_categories(array: &Array) -> Result<(), Error> {
    match array.gaps()?.iter().find(|gap| gap.rows.len() > 1) {
        Some(gap) => Err(array.invalid(format!(
            "{}, so categories {:?} have no names; copy the folder again",
            missing(gap),
            gap.rows
        ))),
        None => Ok(()),
    }
}

/// For a column's values, or its codes into so many `categories`. A long run of the fill is ordinary
/// where cells are sorted by the column, or most of them have that label.
pub(crate) fn check_column(array: &Array, categories: Option<usize>) -> Result<(), Error> {
    let gaps = array.gaps()?;
    let Some(first) = gaps.first() else { return Ok(()) };
    for run in gaps.chunk_by(|before, after| before.rows.end == after.rows.start) {
        let rows = run[0].rows.start..run[run.len() - 1].rows.end;
        if is_run_out_of_place(array, &rows)? {
            let effect = format!("rows {rows:?} all have one label, unlike the rows beside them");
            return Err(lost(array, &run[0], effect));
        }
    }
    if let Some(categories) = categories {
        let unused = unused_categories(array, categories)?;
        if unused > 0 {
            let effect = format!("no row has {unused} of the column's {categories} categories");
            return Err(lost(array, first, effect));
        }
    }
    Ok(())
}

/// Whether a run of the fill cuts a run of another label in two, or lies among shuffled labels.
fn is_run_out_of_place(array: &Array, rows: &Range<usize>) -> Result<bool, Error> {
    let before = array.texts(rows.start.saturating_sub(BORDER_ROWS)..rows.start)?;
    let after = array.texts(rows.end..array.rows().min(rows.end + BORDER_ROWS))?;
    let fill = array.texts(rows.start..rows.start + 1)?;
    let changes = |side: &[Option<String>]| side.windows(2).filter(|two| two[0] != two[1]).count();

    let is_within_another = before.last() == after.first() && before.last() != fill.first();
    if is_within_another && rows.len() >= TELLING_VALUES && changes(&before) + changes(&after) == 0
    {
        return Ok(!before.is_empty());
    }
    let mut sides = vec![before, after];
    sides.retain(|side| side.len() > SHUFFLED_CHANGES);
    let is_shuffled = |side: &Vec<Option<String>>| {
        let expected_changes = changes(side) * rows.len() / (side.len() - 1);
        changes(side) >= SHUFFLED_CHANGES && 2 * expected_changes >= TELLING_VALUES
    };
    Ok(!sides.is_empty() && sides.iter().all(is_shuffled))
}

fn unused_categories(codes: &Array, categories: usize) -> Result<usize, Error> {
    let mut is_used = vec![false; categories];
    for rows in codes.windows() {
        for code in codes.numbers(rows)? {
            if code >= 0.0
                && let Some(is_used) = is_used.get_mut(code as usize)
            {
                *is_used = true;
            }
        }
    }
    Ok(is_used.into_iter().filter(|is_used| !is_used).count())
}

/// For a sparse matrix's `indptr`, which has zeros only for empty lines at the start.
pub(crate) fn check_indptr(array: &Array, stored: usize) -> Result<(), Error> {
    match array.gaps()?.iter().find(|gap| stored > 0 && gap.rows.end > 2) {
        Some(gap) => Err(lost(array, gap, format!("lines {:?} have no values", gap.rows))),
        None => Ok(()),
    }
}

/// For a sparse matrix's `indices` and `data`. `starts` is its `indptr`.
pub(crate) fn check_sparse(indices: &Array, data: &Array, starts: &[usize]) -> Result<(), Error> {
    for gap in indices.gaps()? {
        let starts_line = |entry: usize| starts.binary_search(&entry).is_ok();
        if !gap.rows.clone().skip(1).all(starts_line) {
            let effect = format!("values {:?} all have one index", gap.rows);
            return Err(lost(indices, &gap, effect));
        }
    }
    match data.gaps()?.iter().find(|gap| gap.rows.len() > 1) {
        Some(gap) => Err(lost(data, gap, format!("the stored values {:?} are all zero", gap.rows))),
        None => Ok(()),
    }
}

/// For a dense matrix with `width` columns. Zeros are ordinary in genes that are rarely expressed, or
/// that some cells were not measured on.
pub(crate) fn check_dense(array: &Array, width: usize) -> Result<(), Error> {
    let gaps = array.gaps()?;
    for band in gaps.chunk_by(|one, next| one.rows == next.rows) {
        let gap = &band[0];
        let missing_columns: usize = band.iter().map(|gap| gap.columns.len()).sum();
        if missing_columns == width && gap.rows.len() > 1 {
            return Err(lost(array, gap, format!("cells {:?} have no values at all", gap.rows)));
        }
    }

    let runs = runs_down(&gaps, array.rows());
    for (gap, rows) in runs.iter().step_by(runs.len().div_ceil(MOST_EXAMINED).max(1)) {
        let mut borders = Vec::from_iter(rows.start.checked_sub(1));
        if rows.end < array.rows() {
            borders.push(rows.end);
        }
        let mut nonzero = Vec::new();
        for row in borders {
            let values = array.numbers(row..row + 1)?;
            let values = values.get(gap.columns.clone()).unwrap_or_default();
            nonzero.push(values.iter().filter(|value| value.abs() > 0.0).count());
        }
        let fewest = nonzero.into_iter().min().unwrap_or(0);
        if fewest > 1 && fewest * rows.len() >= TELLING_VALUES {
            let effect = format!(
                "cells {rows:?} have no values in columns {:?}, unlike the cells beside them",
                gap.columns
            );
            return Err(lost(array, gap, effect));
        }
    }
    Ok(())
}

/// Gaps that lie one below the other, as the topmost of them and the rows of all.
fn runs_down(gaps: &[Gap], rows: usize) -> Vec<(&Gap, Range<usize>)> {
    let tops: HashSet<_> = gaps.iter().map(|gap| (gap.rows.start, gap.columns.start)).collect();
    let bottoms: HashSet<_> = gaps.iter().map(|gap| (gap.rows.end, gap.columns.start)).collect();
    let mut runs = Vec::new();
    for gap in gaps {
        if bottoms.contains(&(gap.rows.start, gap.columns.start)) {
            continue;
        }
        let mut end = gap.rows.end;
        while tops.contains(&(end, gap.columns.start)) {
            end += gap.rows.len();
        }
        runs.push((gap, gap.rows.start..end.min(rows)));
    }
    runs
}
