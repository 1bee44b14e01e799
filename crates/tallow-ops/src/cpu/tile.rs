//! The kernel of the matrix product: a tile of the result stays in registers while it is summed.
//!
//! Each number of the result is one chain of multiply-adds, so how the result is cut into tiles
//! and tasks changes no bit.

use pulp::{Arch, Simd, WithSimd};

use super::cache::{LINE, fetch};
use super::matrix::{Matrix, Panels};
use super::panel_width::tile_vectors;

pub(super) const TILE_ROWS: usize = 6;
/// A large product takes this many rows of its right side at a time. Sums are rounded a block at a
/// time, so changing it changes the last bits of results.
pub(super) const BLOCK_DEPTH: usize = 256;
/// Rows of a panel that are on their way from the second-level cache.
const STEPS_AHEAD: usize = 8;
/// Steps of a tile that are written out one after another, with no loop between.
const ROUND_STEPS: usize = 4;

/// What to do with the numbers that the result already holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Write {
    Replace,
    Add,
}

/// `left` × `right` on this thread, into rows of `result` that start `stride` apart.
pub(crate) fn multiply_packed(
    left: Matrix<'_>,
    right: Panels<'_>,
    result: &mut [f32],
    stride: usize,
    write: Write,
) {
    multiply_and(left, right, result, stride, write, || {});
}

/// As [`multiply_packed`], and calls `between_rounds` every few steps.
pub(super) fn multiply_and(
    left: Matrix<'_>,
    right: Panels<'_>,
    result: &mut [f32],
    stride: usize,
    write: Write,
    between_rounds: impl FnMut(),
) {
    Arch::new().dispatch(Product { left, right, result, stride, write, between_rounds });
}

struct Product<'a, F> {
    left: Matrix<'a>,
    right: Panels<'a>,
    result: &'a mut [f32],
    stride: usize,
    write: Write,
    between_rounds: F,
}

impl<F: FnMut()> WithSimd for Product<'_, F> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let width = tile_vectors::<S>() * S::F32_LANES;
        for row in (0..self.left.rows).step_by(TILE_ROWS) {
            for (panel, column) in (0..self.right.columns).step_by(width).enumerate() {
                let columns = width.min(self.right.columns - column);
                let tile = Tile { row, column, columns, panel };
                match columns.div_ceil(S::F32_LANES) {
                    1 => self.compute::<S, 1>(simd, tile),
                    2 => self.compute::<S, 2>(simd, tile),
                    3 => self.compute::<S, 3>(simd, tile),
                    _ => self.compute::<S, 4>(simd, tile),
                }
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Tile {
    row: usize,
    column: usize,
    columns: usize,
    panel: usize,
}

type Sums<S, const VECTORS: usize> = [[<S as Simd>::f32s; VECTORS]; TILE_ROWS];

impl<F: FnMut()> Product<'_, F> {
    #[inline(always)]
    fn compute<S: Simd, const VECTORS: usize>(&mut self, simd: S, tile: Tile) {
        if VECTORS <= tile_vectors::<S>() {
            let sums = self.sum::<S, VECTORS>(simd, tile);
            self.store(simd, tile, sums);
        }
    }

    #[inline(always)]
    #[allow(unsafe_code, reason = "six checks in each round would halve the speed")]
    fn sum<S: Simd, const VECTORS: usize>(&mut self, simd: S, tile: Tile) -> Sums<S, VECTORS> {
        let Matrix { values, rows, columns: depth, row_stride, column_stride } = self.left;
        let mut sums = [[simd.splat_f32s(0.0); VECTORS]; TILE_ROWS];
        if depth == 0 {
            return sums;
        }
        // Rows past the end repeat the last one, and are not stored.
        let mut lefts = [values; TILE_ROWS];
        for (row, left) in lefts.iter_mut().enumerate() {
            let start = (tile.row + row).min(rows - 1) * row_stride;
            *left = &values[start..][..=(depth - 1).strict_mul(column_stride)];
        }
        assert_eq!(depth, self.right.rows);
        let (panel, _) =
            S::as_simd_f32s(&self.right.values[tile.panel * self.right.panel_stride..]);
        let panel = &panel[..depth * tile_vectors::<S>()];
        let rounds = panel.chunks_exact(ROUND_STEPS * tile_vectors::<S>());
        let last_steps = rounds.remainder();
        let mut step = 0;
        let mut add_steps = inlined(
            #[inline(always)]
            |rights: &[S::f32s]| {
                for right in rights.chunks_exact(tile_vectors::<S>()) {
                    fetch_ahead::<S>(&right[..VECTORS]);
                    for (sums, left) in sums.iter_mut().zip(lefts) {
                        // SAFETY: the panel has `depth` steps, and each slice was cut to hold the last's.
                        let left = unsafe { *left.get_unchecked(step * column_stride) };
                        for (sum, &right) in sums.iter_mut().zip(right) {
                            *sum = simd.mul_add_e_f32s(simd.splat_f32s(left), right, *sum);
                        }
                    }
                    step += 1;
                }
            },
        );
        for round in rounds {
            (self.between_rounds)();
            add_steps(round);
        }
        add_steps(last_steps);
        sums
    }

    #[inline(always)]
    fn store<S: Simd, const VECTORS: usize>(
        &mut self,
        simd: S,
        tile: Tile,
        sums: Sums<S, VECTORS>,
    ) {
        for (row, sums) in (tile.row..self.left.rows).zip(sums) {
            let destination = &mut self.result[row * self.stride + tile.column..][..tile.columns];
            let (vectors, rest) = S::as_mut_simd_f32s(destination);
            for (vector, sum) in vectors.iter_mut().zip(sums) {
                *vector = if self.write == Write::Add { simd.add_f32s(*vector, sum) } else { sum };
            }
            if !rest.is_empty() {
                let mut last = sums[VECTORS - 1];
                if self.write == Write::Add {
                    last = simd.add_f32s(simd.partial_load_f32s(rest), last);
                }
                simd.partial_store_f32s(rest, last);
            }
        }
    }
}

/// Only a closure that is an argument can be marked for inlining.
#[inline(always)]
fn inlined<F>(closure: F) -> F {
    closure
}

/// Fetches the row of the panel that comes [`STEPS_AHEAD`] after this one.
#[inline(always)]
fn fetch_ahead<S: Simd>(row: &[S::f32s]) {
    let ahead = row.as_ptr().wrapping_add(STEPS_AHEAD * tile_vectors::<S>()).cast::<f32>();
    for line in 0..(row.len() * S::F32_LANES).div_ceil(LINE) {
        fetch::<true>(ahead.wrapping_add(line * LINE));
    }
}
