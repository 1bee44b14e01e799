//! The kernel compiled for AVX2, with a faster way to keep entries of two bytes.
#![allow(unsafe_code, reason = "processor features are found at run time")]

use std::arch::x86_64::*;

use bytemuck::{cast, cast_slice, cast_slice_mut};

use super::limits::{LANES, U16_COLUMNS, WINDOW_WORDS};
use super::plain::{self, Kernel};
use super::reduce::Moments;
use super::subset::Subset;
use crate::matrix::{Column, Matrix, Row, Value};

/// The columns or the values that one 128-bit register holds.
type Group = [u16; LANES];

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
    let subset = kernel.subset;
    let keep_any = |row: Row<'_, C, V>, keeps: &[u8], columns: &mut [C], values: &mut [V]| {
        if (size_of::<C>(), size_of::<V>()) != (2, 2) {
            return plain::keep(row, keeps, columns, values);
        }
        let whole = row.columns.len() / LANES * LANES;
        let from = [cast_slice(&row.columns[..whole]), cast_slice(&row.values[..whole])];
        let kept = keep(from, subset, [cast_slice_mut(columns), cast_slice_mut(values)]);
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

/// Copies the entries whose columns are in the subset, and counts them.
#[inline]
#[target_feature(enable = "avx2,f16c,popcnt")]
fn keep(
    [columns, values]: [&[Group]; 2],
    subset: &Subset,
    [kept_columns, kept_values]: [&mut [u16]; 2],
) -> usize {
    let keeps = &subset.keeps[..U16_COLUMNS];
    let bitmap: &[u8] = cast_slice(&subset.bits);
    let kept_values = &mut kept_values[..kept_columns.len()];
    let mut kept = 0;
    let mut keep_group = |columns: Group, values: Group, mask: u8| {
        let shuffle: __m128i = cast(TO_FRONT[usize::from(mask)]);
        let to_front = |lanes: Group| -> Group { cast(_mm_shuffle_epi8(cast(lanes), shuffle)) };
        kept_columns[kept..kept + LANES].copy_from_slice(&to_front(columns));
        kept_values[kept..kept + LANES].copy_from_slice(&to_front(values));
        kept += mask.count_ones() as usize;
    };

    let (column_fours, last_columns) = columns.as_chunks::<4>();
    let (value_fours, last_values) = values.as_chunks::<4>();
    for (columns, values) in column_fours.iter().zip(value_fours) {
        if let Some(masks) = masks_from_bitmap(columns, bitmap) {
            for group in 0..4 {
                keep_group(columns[group], values[group], masks[group]);
            }
        } else {
            for group in 0..4 {
                keep_group(columns[group], values[group], mask_from_table(&columns[group], keeps));
            }
        }
    }
    for (columns, values) in last_columns.iter().zip(last_values) {
        keep_group(*columns, *values, mask_from_table(columns, keeps));
    }
    kept
}

/// A bit for each column that is in the subset. A gather would be no faster than these plain loads
/// on AMD, and far slower on Intel.
#[inline(always)]
fn mask_from_table(columns: &Group, keeps: &[u8]) -> u8 {
    let mut mask = 0;
    for &column in columns.iter().rev() {
        mask = 2 * mask + keeps[usize::from(column)];
    }
    mask
}

/// The masks of four groups at once, if their rising columns all lie in one window of the bitmap.
#[inline]
#[target_feature(enable = "avx2")]
fn masks_from_bitmap(columns: &[Group; 4], bitmap: &[u8]) -> Option<[u8; 4]> {
    const WINDOW_BYTES: usize = 2 * WINDOW_WORDS;
    let first_byte = columns[0][0] / 8;
    let last_byte = columns[3][LANES - 1] / 8;
    if usize::from(last_byte.wrapping_sub(first_byte)) >= WINDOW_BYTES {
        return None;
    }
    let window = &bitmap[usize::from(first_byte)..][..WINDOW_BYTES];

    // Each column becomes a byte's offset in the window, and a bit's number in that byte.
    let [low, high]: [__m256i; 2] = cast(*columns);
    let start = _mm256_set1_epi16(first_byte as i16);
    let offsets_of = |columns| _mm256_sub_epi16(_mm256_srli_epi16::<3>(columns), start);
    let offsets = _mm256_packus_epi16(offsets_of(low), offsets_of(high));
    let bit_numbers_of = |columns| _mm256_and_si256(columns, _mm256_set1_epi16(7));
    let bit_numbers = _mm256_packus_epi16(bit_numbers_of(low), bit_numbers_of(high));

    // A shuffle looks up 16 bytes, and gives zero for an index whose top bit is set. The saturating
    // sum sets that bit for every offset outside the piece.
    let mut bytes = _mm256_setzero_si256();
    for (number, piece) in window.as_chunks::<16>().0.iter().enumerate() {
        let within = _mm256_xor_si256(offsets, _mm256_set1_epi8(16 * number as i8));
        let indices = _mm256_adds_epu8(within, _mm256_set1_epi8(0x70));
        let table = _mm256_broadcastsi128_si256(cast(*piece));
        bytes = _mm256_or_si256(bytes, _mm256_shuffle_epi8(table, indices));
    }
    let powers_of_two = _mm256_set1_epi64x(i64::from_le_bytes([1, 2, 4, 8, 16, 32, 64, 128]));
    let bits = _mm256_shuffle_epi8(powers_of_two, bit_numbers);
    let is_kept = _mm256_cmpeq_epi8(_mm256_and_si256(bytes, bits), bits);
    // Packing works on each half of a register, which has swapped the two middle groups.
    let [first, third, second, fourth] = _mm256_movemask_epi8(is_kept).to_le_bytes();
    Some([first, second, third, fourth])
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
