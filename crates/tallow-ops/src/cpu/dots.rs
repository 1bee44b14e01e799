//! The dot products of a few rows with many rows. The many rows are read once, in place and in
//! their own type, so this runs at the speed of memory. A matrix product would spend its time on
//! packing them.

use pulp::{Arch, Simd, WithSimd};

use super::cache::fetch;
use super::half_precision::Widen;
use super::matrix::Matrix;

/// The many rows are cut into so many ranges, which are read side by side. Memory serves several
/// streams faster than one.
pub(super) const STREAMS: usize = 4;
/// The numbers of a row that are widened at a time: whole vectors on any processor.
const RUN: usize = 16;
const BYTES_AHEAD: usize = 1024;

/// Row *i* of `result` gets the dot product of row *i* of `few` with each row of `many`, on this
/// thread. The rows of both matrices are contiguous.
///
/// A product's bits depend on its two rows alone.
pub(super) fn dots<N: Widen>(few: Matrix<'_>, many: Matrix<'_, N>, result: &mut [f32]) {
    Arch::new().dispatch(Dots { few, many, result });
}

struct Dots<'a, N> {
    few: Matrix<'a>,
    many: Matrix<'a, N>,
    result: &'a mut [f32],
}

impl<N: Widen> WithSimd for Dots<'_, N> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let stream_rows = self.many.rows.div_ceil(STREAMS);
        for step in 0..stream_rows {
            // A stream that has ended repeats the last row.
            let last = self.many.rows - 1;
            let streamed = std::array::from_fn(|stream| last.min(stream * stream_rows + step));
            // Three rows' sums and a stream's run fit AVX2's 16 registers.
            for first in (0..self.few.rows).step_by(3) {
                match self.few.rows - first {
                    1 => self.compute::<S, 1>(simd, first, streamed),
                    2 => self.compute::<S, 2>(simd, first, streamed),
                    _ => self.compute::<S, 3>(simd, first, streamed),
                }
            }
        }
    }
}

impl<N: Widen> Dots<'_, N> {
    /// The products of `ROWS` rows of `few`, from `first` on, with the `streamed` rows of `many`.
    #[inline(always)]
    fn compute<S: Simd, const ROWS: usize>(
        &mut self,
        simd: S,
        first: usize,
        streamed: [usize; STREAMS],
    ) {
        let runs = self.few.columns / RUN;
        let rows = Runs::of::<ROWS>(self.few, std::array::from_fn(|row| first + row), runs);
        let streams = Runs::of(self.many, streamed, runs);
        let has_gaps = self.many.row_stride > self.many.columns;
        let ahead = if has_gaps { 4 * self.many.row_stride } else { BYTES_AHEAD / size_of::<N>() };

        let mut sums = [[simd.splat_f32s(0.0); ROWS]; STREAMS];
        for run in 0..runs {
            for (sums, stream) in sums.iter_mut().zip(&streams) {
                fetch::<true>(stream.whole[run].as_ptr().wrapping_add(ahead).cast());
                let wide = widened(&stream.whole[run]);
                for (sum, row) in sums.iter_mut().zip(&rows) {
                    add_products(simd, sum, &row.whole[run], &wide);
                }
            }
        }
        if !rows[0].rest.is_empty() {
            for (sums, stream) in sums.iter_mut().zip(&streams) {
                let wide = widened(stream.rest);
                for (sum, row) in sums.iter_mut().zip(&rows) {
                    add_products(simd, sum, &widened(row.rest), &wide);
                }
            }
        }
        for (column, sums) in streamed.into_iter().zip(sums) {
            for (row, sum) in (first..).zip(sums) {
                self.result[row * self.many.rows + column] = simd.reduce_sum_f32s(sum);
            }
        }
    }
}

/// One row, as whole runs and the numbers that are left over.
#[derive(Clone, Copy)]
struct Runs<'a, N> {
    whole: &'a [[N; RUN]],
    rest: &'a [N],
}

impl<'a, N: Copy> Runs<'a, N> {
    /// Each row has exactly `runs` runs. Slicing it to that length lets the compiler drop the
    /// bounds checks from the loop over them.
    #[inline(always)]
    fn of<const ROWS: usize>(
        matrix: Matrix<'a, N>,
        rows: [usize; ROWS],
        runs: usize,
    ) -> [Self; ROWS] {
        let mut all = [Self { whole: &[], rest: &[] }; ROWS];
        for (one, row) in all.iter_mut().zip(rows) {
            let (whole, rest) = matrix.row(row).as_chunks();
            *one = Self { whole: &whole[..runs], rest };
        }
        all
    }
}

/// Pads with zeros if there are fewer numbers than a run.
#[inline(always)]
fn widened<N: Widen>(numbers: &[N]) -> [f32; RUN] {
    let mut run = [0.0; RUN];
    for (wide, number) in run.iter_mut().zip(numbers) {
        *wide = number.widened();
    }
    run
}

#[inline(always)]
fn add_products<S: Simd>(simd: S, sum: &mut S::f32s, left: &[f32; RUN], right: &[f32; RUN]) {
    for (&left, &right) in S::as_simd_f32s(left).0.iter().zip(S::as_simd_f32s(right).0) {
        *sum = simd.mul_add_e_f32s(left, right, *sum);
    }
}
