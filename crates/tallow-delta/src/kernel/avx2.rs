//! The kernel compiled for AVX2, with a faster way to keep entries of two bytes.
#![allow(unsafe_code, reason = "processor features are found at run time")]

use std::arch::x86_64::*;

use bytemuck::{cast, cast_slice, cast_slice_mut};

use super::limits::{LANES, U16_COLUMNS};
use super::plain::{self, Kernel};
use super::reduce::Moments;
use crate::matrix::{Column, Matrix, Row, Value};

/// For each mask of eight lanes, the shuffle that moves the lanes that it has to the front.
static TO_FRONT: [[u8; 16]; 256] = {
    let mut table = [[0; 16]; 256];
    let mut mask = 0;
    while mask < 256 {
        let mut left = mask;
        let mut kept = 0;
        while left != 0 {
            let lane = usize::trailing_zeros(left) as u8;
            table[mask][2 * kept] = 2 * lane;
            table[mask][2 * kept + 1] = 2 * lane + 1;
            left = left & (left - 1);
            kept = kept + 1;
        }
        mask += 1;
    }
    table
};

/// False, with nothing done, on a processor without AVX2.
pub(super) fn run<C: Column, V: Value>(
    kernel: &mut Kernel<'_, C, V>,
    pair: [Matrix<'_, C, V>; 2],
    stats: &mut [[f32; 4]],
) -> bool {
    let is_able = is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("f16c")
        && is_x86_feature_detected!("popcnt");
    if is_able {
        // SAFETY: the processor has the features that the function is compiled for.
        unsafe { run_unchecked(kernel, pair, stats) };
    }
    is_able
}

#[target_feature(enable = "avx2,f16c,popcnt")]
fn run_unchecked<C: Column, V: Value>(
    kernel: &mut Kernel<'_, C, V>,
    pair: [Matrix<'_, C, V>; 2],
    stats: &mut [[f32; 4]],
) {
    let keep_any = |row: Row<'_, C, V>, keeps: &[u8], columns: &mut [C], values: &mut [V]| {
        if (size_of::<C>(), size_of::<V>()) != (2, 2) {
            return plain::keep(row, keeps, columns, values);
        }
        let whole = row.columns.len() / LANES * LANES;
        let from = [cast_slice(&row.columns[..whole]), cast_slice(&row.values[..whole])];
        let kept = keep(from, keeps, [cast_slice_mut(columns), cast_slice_mut(values)]);
        let rest = Row { columns: &row.columns[whole..], values: &row.values[whole..] };
        kept + plain::keep(rest, keeps, &mut columns[kept..], &mut values[kept..])
    };
    kernel.run_with(
        pair,
        stats,
        keep_any,
        |row| fetch(row),
        |from, into| widen(from, into),
        |groups| moments(groups),
    );
}

/// Into the second-level cache: the first has too few slots for a row's lines to be under way at once.
#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn fetch<C, V>(Row { columns, values }: Row<'_, C, V>) {
    for at in (0..size_of_val(columns) + size_of_val(values) + 63).step_by(64) {
        _mm_prefetch::<_MM_HINT_T1>(columns.as_ptr().cast::<i8>().wrapping_add(at));
    }
}

#[inline]
#[target_feature(enable = "avx2,f16c,popcnt")]
fn keep(
    [columns, values]: [&[[u16; LANES]]; 2],
    keeps: &[u8],
    [kept_columns, kept_values]: [&mut [u16]; 2],
) -> usize {
    let keeps = &keeps[..U16_COLUMNS];
    let mut kept = 0;
    let kept_values = &mut kept_values[..kept_columns.len()];
    for (columns, values) in columns.iter().zip(values) {
        // Plain loads: a gather is no faster on AMD, and far slower on Intel since Downfall.
        let mask = columns
            .iter()
            .rev()
            .fold(0, |mask, &column| 2 * mask + usize::from(keeps[usize::from(column)]));
        let shuffle: __m128i = cast(TO_FRONT[mask % 256]);
        let to_front =
            |lanes: [u16; LANES]| -> [u16; LANES] { cast(_mm_shuffle_epi8(cast(lanes), shuffle)) };
        kept_columns[kept..kept + LANES].copy_from_slice(&to_front(*columns));
        kept_values[kept..kept + LANES].copy_from_slice(&to_front(*values));
        kept += mask.count_ones() as usize;
    }
    kept
}

/// For a multiple of [`LANES`] values.
#[inline]
#[target_feature(enable = "avx2,f16c")]
pub(super) fn widen<V: Value>(values: &[V], into: &mut [f32]) {
    if size_of::<V>() != 2 {
        return V::widen(values, into);
    }
    for (halves, floats) in
        cast_slice::<V, [u16; LANES]>(values).iter().zip(into.as_chunks_mut::<LANES>().0)
    {
        *floats = cast(_mm256_cvtph_ps(cast(*halves)));
    }
}

#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn moments(groups: &[[f32; LANES]]) -> Moments {
    let [mut sums, mut squares] = [[_mm256_setzero_pd(); 2]; 2];
    let [mut max, mut min] = [_mm256_setzero_ps(); 2];
    for &group in groups {
        max = _mm256_max_ps(max, cast(group));
        min = _mm256_min_ps(min, cast(group));
        for (half, floats) in cast::<_, [__m128; 2]>(group).into_iter().enumerate() {
            let wide = _mm256_cvtps_pd(floats);
            sums[half] = _mm256_add_pd(sums[half], wide);
            squares[half] = _mm256_add_pd(squares[half], _mm256_mul_pd(wide, wide));
        }
    }
    let max = cast::<_, [f32; LANES]>(max).into_iter().fold(0.0, |a, b| if b > a { b } else { a });
    let min = cast::<_, [f32; LANES]>(min).into_iter().fold(0.0, |a, b| if b < a { b } else { a });
    Moments { sums: cast(sums), squares: cast(squares), max, min }
}
