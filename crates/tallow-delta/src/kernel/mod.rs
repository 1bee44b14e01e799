//! Row statistics of the difference of two sparse matrices, within a subset of the genes.
//!
//! Each pair of rows goes through three steps: keep the entries in the subset's columns, pair those
//! that share a column, and reduce. Vector code rounds as the plain code does, so every processor
//! gives the same bits.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod reduce;
#[cfg(test)]
mod tests;

use crate::matrix::{Column, Matrix, Row, Value};

/// Tables by column are at least this long, so that a `u16` indexes them without a check.
const U16_COLUMNS: usize = 1 << 16;
/// The reduction and AVX2 handle this many entries at once.
const LANES: usize = 8;
/// AVX-512 handles this many, and may write that far past what it keeps.
const MOST_LANES: usize = 32;
/// How many rows ahead memory is asked for.
const ROWS_AHEAD: usize = 4;

/// Distinct genes, as the kernel needs them.
pub(crate) struct Subset {
    /// By column: 1 if it is in the subset, else 0.
    keeps: Vec<u8>,
    /// The same as a bitmap, of the columns that a `u16` holds.
    #[cfg(target_arch = "x86_64")]
    bits: Vec<u16>,
    /// Each gene and its place in the order given, sorted by gene so that memory is read forward.
    pub(crate) sorted: Vec<(usize, usize)>,
}

impl Subset {
    pub(crate) fn new(genes: &[u32], among: usize) -> Result<Self, String> {
        let mut keeps = vec![0; among.max(U16_COLUMNS)];
        let mut sorted: Vec<_> = genes.iter().map(|&gene| gene as usize).zip(0..).collect();
        sorted.sort_unstable();
        for &(gene, _) in &sorted {
            if gene >= among {
                return Err(format!("there is no gene {gene}: the {among} genes count from 0"));
            }
            if std::mem::replace(&mut keeps[gene], 1) == 1 {
                return Err(format!("gene {gene} is in the subset twice"));
            }
        }
        if genes.len() < 2 {
            return Err(format!("a subset needs at least two genes, not {}", genes.len()));
        }
        Ok(Self {
            #[cfg(target_arch = "x86_64")]
            bits: avx512::bitmap(genes),
            keeps,
            sorted,
        })
    }
}

/// One thread's working memory.
pub(crate) struct Kernel<'a, C, V> {
    subset: &'a Subset,
    /// The kept entries of a target's row, and then those of its source's.
    columns: Vec<C>,
    values: Vec<V>,
    deltas: Vec<f32>,
    /// By column. All zero between rows.
    of_source: Vec<f32>,
}

impl<'a, C: Column, V: Value> Kernel<'a, C, V> {
    pub(crate) fn new(subset: &'a Subset) -> Self {
        let most = 2 * (subset.sorted.len() + MOST_LANES);
        Self {
            subset,
            columns: vec![C::zeroed(); most],
            values: vec![V::zeroed(); most],
            deltas: vec![0.0; most],
            of_source: vec![0.0; subset.keeps.len()],
        }
    }

    /// Fills `stats`, one for each gene of the subset. The matrices are sound.
    pub(crate) fn run(&mut self, pair: [Matrix<'_, C, V>; 2], stats: &mut [[f32; 4]]) {
        #[cfg(target_arch = "x86_64")]
        if avx512::run(self, pair, stats) || avx2::run(self, pair, stats) {
            return;
        }
        self.run_with(pair, stats, keep, |_| {}, V::widen, reduce::moments);
    }

    #[inline(always)]
    fn run_with(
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
                let (row, at) =
                    (matrix.row(gene).unwrap_or(Row { columns: &[], values: &[] }), kept[side]);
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
        of_target: usize,
        kept: usize,
        widen: impl Fn(&[V], &mut [f32]),
    ) -> &[f32] {
        let padded = kept.next_multiple_of(LANES);
        self.values[kept..][..LANES].fill(V::zeroed());
        widen(&self.values[..padded], &mut self.deltas[..padded]);
        let (targets, sources) = self.deltas[..kept].split_at_mut(of_target);
        let (target_columns, source_columns) = self.columns[..kept].split_at(of_target);
        let of_source = &mut self.of_source[..];
        assert!(of_source.len() >= U16_COLUMNS);
        for (column, value) in source_columns.iter().zip(&*sources) {
            of_source[column.index()] = *value;
        }
        for (column, value) in target_columns.iter().zip(targets) {
            *value -= std::mem::take(&mut of_source[column.index()]);
        }
        for (column, value) in source_columns.iter().zip(sources) {
            *value = -std::mem::take(&mut of_source[column.index()]);
        }
        &self.deltas[..padded]
    }
}

/// Copies the entries whose columns are kept, and counts them. It has no branch to mispredict.
#[inline(always)]
fn keep<C: Column, V: Value>(
    row: Row<'_, C, V>,
    keeps: &[u8],
    columns: &mut [C],
    values: &mut [V],
) -> usize {
    assert!(keeps.len() >= U16_COLUMNS);
    let mut kept = 0;
    for (&column, &value) in row.columns.iter().zip(row.values) {
        (columns[kept], values[kept]) = (column, value);
        kept += usize::from(keeps[column.index()]);
    }
    kept
}
