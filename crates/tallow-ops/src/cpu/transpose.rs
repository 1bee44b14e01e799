//! Transposes a band of eight rows, in squares of eight by eight.

/// The rows of a band.
pub(super) const BAND: usize = 8;

/// Number *i* of each row goes to the start of row *i* of `copy`, whose rows start `stride` apart.
pub(super) fn transpose_band(rows: [&[f32]; BAND], copy: &mut [f32], stride: usize) {
    #[cfg(target_arch = "x86_64")]
    if let Some(simd) = pulp::x86::V3::try_new() {
        let done = simd.vectorize(
            #[inline(always)]
            || avx::transpose_squares(simd, rows, copy, stride),
        );
        return transpose_plainly(done, rows, copy, stride);
    }
    transpose_plainly(0, rows, copy, stride);
}

fn transpose_plainly(first_column: usize, rows: [&[f32]; BAND], copy: &mut [f32], stride: usize) {
    for column in first_column..rows[0].len() {
        for (place, row) in copy[column * stride..][..BAND].iter_mut().zip(&rows) {
            *place = row[column];
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod avx {
    use std::arch::x86_64::__m256;

    use pulp::cast;
    use pulp::x86::V3;

    use super::BAND;

    /// Gives the number of columns that whole squares cover.
    #[inline(always)]
    pub(super) fn transpose_squares(
        simd: V3,
        rows: [&[f32]; BAND],
        copy: &mut [f32],
        stride: usize,
    ) -> usize {
        let squares = rows[0].len() / BAND;
        let mut runs: [&[[f32; BAND]]; BAND] = [&[]; BAND];
        for (runs, row) in runs.iter_mut().zip(rows) {
            *runs = &row.as_chunks().0[..squares];
        }
        for square in 0..squares {
            let mut vectors = [simd.avx._mm256_setzero_ps(); BAND];
            for (vector, runs) in vectors.iter_mut().zip(&runs) {
                *vector = cast(runs[square]);
            }
            for (column, vector) in (square * BAND..).zip(transposed(simd, vectors)) {
                let numbers: [f32; BAND] = cast(vector);
                copy[column * stride..][..BAND].copy_from_slice(&numbers);
            }
        }
        squares * BAND
    }

    #[inline(always)]
    fn transposed(simd: V3, [a, b, c, d, e, f, g, h]: [__m256; BAND]) -> [__m256; BAND] {
        let upper = transposed_halves(simd, [a, b, c, d]);
        let lower = transposed_halves(simd, [e, f, g, h]);
        let mut columns = [a; BAND];
        for (column, (upper, lower)) in upper.into_iter().zip(lower).enumerate() {
            columns[column] = simd.avx._mm256_permute2f128_ps::<0x20>(upper, lower);
            columns[column + 4] = simd.avx._mm256_permute2f128_ps::<0x31>(upper, lower);
        }
        columns
    }

    /// Transposes the left four by four of four rows, and the right.
    #[inline(always)]
    fn transposed_halves(simd: V3, [a, b, c, d]: [__m256; 4]) -> [__m256; 4] {
        let avx = simd.avx;
        let early_ac = avx._mm256_unpacklo_ps(a, c);
        let early_bd = avx._mm256_unpacklo_ps(b, d);
        let late_ac = avx._mm256_unpackhi_ps(a, c);
        let late_bd = avx._mm256_unpackhi_ps(b, d);
        [
            avx._mm256_unpacklo_ps(early_ac, early_bd),
            avx._mm256_unpackhi_ps(early_ac, early_bd),
            avx._mm256_unpacklo_ps(late_ac, late_bd),
            avx._mm256_unpackhi_ps(late_ac, late_bd),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equals_its_plain_twin_and_writes_nothing_else() {
        const STRIDE: usize = 11;
        for columns in 1..30 {
            let numbers = Vec::from_iter((0..BAND * columns).map(|at| at as f32));
            let rows = std::array::from_fn(|row| &numbers[row * columns..][..columns]);
            let mut found = vec![-1.0; columns * STRIDE];
            let mut expected = found.clone();
            transpose_band(rows, &mut found, STRIDE);
            transpose_plainly(0, rows, &mut expected, STRIDE);
            assert_eq!(found, expected);
        }
    }
}
