//! The dot products of a few rows with many. The many are read once and as they lie, so this goes
//! as fast as memory does, where a matrix product would spend its time on packing them.

use pulp::{Arch, Simd, WithSimd};

use super::cache::fetch;
use super::matrix::Matrix;

/// Of the many rows, this many are read side by side.
pub(super) const STREAMS: usize = 4;
/// Each stream is prefetched this many rows ahead.
const ROWS_AHEAD: usize = 2 * STREAMS;

/// Row *i* of `result` gets the dot product of row *i* of `few` with each row of `many`, on this
/// thread. The rows of `result` start `stride` apart, and those of both matrices are contiguous.
///
/// A product's bits depend on its two rows alone.
pub(super) fn dots(few: Matrix<'_>, many: Matrix<'_>, result: &mut [f32], stride: usize) {
    Arch::new().dispatch(Dots { few, many, result, stride });
}

struct Dots<'a> {
    few: Matrix<'a>,
    many: Matrix<'a>,
    result: &'a mut [f32],
    stride: usize,
}

impl WithSimd for Dots<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        for first_streamed in (0..self.many.rows).step_by(STREAMS) {
            // Three rows' sums, those rows and a stream's vector fill AVX2's 16 registers.
            for first in (0..self.few.rows).step_by(3) {
                match self.few.rows - first {
                    1 => self.compute::<S, 1>(simd, first, first_streamed),
                    2 => self.compute::<S, 2>(simd, first, first_streamed),
                    _ => self.compute::<S, 3>(simd, first, first_streamed),
                }
            }
        }
    }
}

impl Dots<'_> {
    #[inline(always)]
    fn compute<S: Simd, const ROWS: usize>(
        &mut self,
        simd: S,
        first: usize,
        first_streamed: usize,
    ) {
        let vectors = self.few.columns / S::F32_LANES;
        let rows = split_rows::<S, ROWS>(self.few, first, vectors);
        let streams = split_rows::<S, STREAMS>(self.many, first_streamed, vectors);
        let ahead = ROWS_AHEAD * self.many.row_stride;

        let mut sums = [[simd.splat_f32s(0.0); ROWS]; STREAMS];
        for vector in 0..vectors {
            for (sums, (stream, _)) in sums.iter_mut().zip(&streams) {
                let streamed = &stream[vector];
                fetch::<true>(std::ptr::from_ref(streamed).cast::<f32>().wrapping_add(ahead));
                for (sum, (row, _)) in sums.iter_mut().zip(&rows) {
                    *sum = simd.mul_add_e_f32s(row[vector], *streamed, *sum);
                }
            }
        }
        if !rows[0].1.is_empty() {
            for (sums, (_, stream_rest)) in sums.iter_mut().zip(&streams) {
                let streamed = simd.partial_load_f32s(stream_rest);
                for (sum, (_, row_rest)) in sums.iter_mut().zip(&rows) {
                    *sum = simd.mul_add_e_f32s(simd.partial_load_f32s(row_rest), streamed, *sum);
                }
            }
        }
        for (column, sums) in (first_streamed..self.many.rows).zip(sums) {
            for (row, sum) in (first..).zip(sums) {
                self.result[row * self.stride + column] = simd.reduce_sum_f32s(sum);
            }
        }
    }
}

/// A row's whole vectors, and the numbers after them.
type SplitRow<'a, S> = (&'a [<S as Simd>::f32s], &'a [f32]);

/// Rows past the end repeat the last one.
#[inline(always)]
fn split_rows<S: Simd, const ROWS: usize>(
    matrix: Matrix<'_>,
    first: usize,
    vectors: usize,
) -> [SplitRow<'_, S>; ROWS] {
    let mut rows: [SplitRow<'_, S>; ROWS] = [(&[], &[]); ROWS];
    for (row, split) in (first..).zip(&mut rows) {
        let (whole, rest) = S::as_simd_f32s(matrix.row(row.min(matrix.rows - 1)));
        *split = (&whole[..vectors], rest);
    }
    rows
}
