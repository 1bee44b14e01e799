//! The kernel's loop, and the plain form of each step that the vector code replaces.

use super::limits::{LANES, MOST_LANES, U16_COLUMNS};
use super::reduce;
use super::subset::Subset;
use crate::matrix::{Column, Matrix, Row, Value};

/// How many rows ahead memory is asked for.
const ROWS_AHEAD: usize = 4;

/// One thread's working memory.
pub(crate) struct Kernel<'a, C, V> {
    pub(super) subset: &'a Subset,
    /// The kept entries of a target's row, and then those of its source's.
    columns: Vec<C>,
    values: Vec<V>,
    deltas: Vec<f32>,
    /// The source row's value in each column. All are zero between rows.
    source_by_column: Vec<f32>,
}

impl<'a, C: Column, V: Value> Kernel<'a, C, V> {
    pub(crate) fn new(subset: &'a Subset) -> Self {
        let most = 2 * (subset.sorted.len() + MOST_LANES);
        Self {
            subset,
            columns: vec![C::zeroed(); most],
            values: vec![V::zeroed(); most],
            deltas: vec![0.0; most],
            source_by_column: vec![0.0; subset.keeps.len()],
        }
    }

    #[inline(always)]
    pub(super) fn run_with(
        &mut self,
        [source, target]: [Matrix<'_, C, V>; 2],
        stats: &mut [[f32; 4]],
        keep: impl Fn(Row<'_, C, V>, &[u8], &mut [C], &mut [V]) -> usize,
        fetch: impl Fn(Row<'_, C, V>),
        widen: impl Fn(&[V], &mut [f32]),
        moments: impl Fn(&[[f32; LANES]]) -> reduce::Moments,
    ) {
        let Subset { keeps, sorted, .. } = self.subset;
        for (done, &(gene, place)) in sorted.iter().enumerate() {
            let mut kept = [0; 3];
            for (side, matrix) in [target, source].iter().enumerate() {
                if let Some(row) =
                    sorted.get(done + ROWS_AHEAD).and_then(|&(ahead, _)| matrix.row(ahead))
                {
                    fetch(row);
                }
                let row = matrix.row(gene).unwrap_or(Row { columns: &[], values: &[] });
                let at = kept[side];
                kept[side + 1] =
                    at + keep(row, keeps, &mut self.columns[at..], &mut self.values[at..]);
            }
            let deltas = self.subtract(kept[1], kept[2], &widen);
            stats[place] = reduce::row(deltas, moments(deltas.as_chunks().0), sorted.len());
        }
    }

    /// The row's differences that are not zero, each once, among any number of zeros.
    #[inline(always)]
    fn subtract(
        &mut self,
        target_entries: usize,
        kept: usize,
        widen: impl Fn(&[V], &mut [f32]),
    ) -> &[f32] {
        let padded = kept.next_multiple_of(LANES);
        self.values[kept..][..LANES].fill(V::zeroed());
        widen(&self.values[..padded], &mut self.deltas[..padded]);
        let (targets, sources) = self.deltas[..kept].split_at_mut(target_entries);
        let (target_columns, source_columns) = self.columns[..kept].split_at(target_entries);
        let source_by_column = &mut self.source_by_column[..];
        assert!(source_by_column.len() >= U16_COLUMNS);
        for (column, value) in source_columns.iter().zip(&*sources) {
            source_by_column[column.index()] = *value;
        }
        for (column, value) in target_columns.iter().zip(targets) {
            *value -= std::mem::take(&mut source_by_column[column.index()]);
        }
        for (column, value) in source_columns.iter().zip(sources) {
            *value = -std::mem::take(&mut source_by_column[column.index()]);
        }
        &self.deltas[..padded]
    }
}

/// Copies the entries whose columns are kept, and counts them. It has no branch to mispredict.
#[inline(always)]
pub(super) fn keep<C: Column, V: Value>(
    row: Row<'_, C, V>,
    keeps: &[u8],
    columns: &mut [C],
    values: &mut [V],
) -> usize {
    assert!(keeps.len() >= U16_COLUMNS);
    let mut kept = 0;
    for (&column, &value) in row.columns.iter().zip(row.values) {
        columns[kept] = column;
        values[kept] = value;
        kept += usize::from(keeps[column.index()]);
    }
    kept
}
