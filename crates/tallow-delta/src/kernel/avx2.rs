//! The kernel compiled for AVX2, with a faster way to keep entries of two bytes.
#![allow(unsafe_code, reason = "processor features are found at run time")]

use std::arch::x86_64::{__m128i, _MM_HINT_T0, _mm_prefetch, _mm_shuffle_epi8};

use bytemuck::{cast, cast_slice, cast_slice_mut};

use super::{Kernel, LANES, U16_COLUMNS};
use crate::matrix::{Column, Matrix, Row, Value};

/// For each mask of eight lanes, the shuffle that moves the lanes that it has to the front.
static TO_FRONT: [[u8; 16]; 256] = {
    let (mut table, mut mask) = ([[0; 16]; 256], 0);
    while mask < 256 {
        let (mut left, mut kept) = (mask, 0);
        while left != 0 {
            let lane = usize::trailing_zeros(left) as u8;
            (table[mask][2 * kept], table[mask][2 * kept + 1]) = (2 * lane, 2 * lane + 1);
            (left, kept) = (left & (left - 1), kept + 1);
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
    let is_able = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt");
    if is_able {
        // SAFETY: the processor has the features that the function is compiled for.
        unsafe { run_unchecked(kernel, pair, stats) };
    }
    is_able
}

#[target_feature(enable = "avx2,popcnt")]
fn run_unchecked<C: Column, V: Value>(
    kernel: &mut Kernel<'_, C, V>,
    pair: [Matrix<'_, C, V>; 2],
    stats: &mut [[f32; 4]],
) {
    let keep_any = |row: Row<'_, C, V>, keeps: &[u8], columns: &mut [C], values: &mut [V]| {
        if (size_of::<C>(), size_of::<V>()) != (2, 2) {
            return super::keep(row, keeps, columns, values);
        }
        let whole = row.columns.len() / LANES * LANES;
        let from = [cast_slice(&row.columns[..whole]), cast_slice(&row.values[..whole])];
        let kept = keep(from, keeps, [cast_slice_mut(columns), cast_slice_mut(values)]);
        let rest = Row { columns: &row.columns[whole..], values: &row.values[whole..] };
        kept + super::keep(rest, keeps, &mut columns[kept..], &mut values[kept..])
    };
    let fetch = |Row { columns, values }: Row<'_, C, V>| {
        for at in (0..size_of_val(columns) + size_of_val(values) + 63).step_by(64) {
            _mm_prefetch::<_MM_HINT_T0>(columns.as_ptr().cast::<i8>().wrapping_add(at));
        }
    };
    kernel.run_with(pair, stats, keep_any, fetch);
}

#[inline]
#[target_feature(enable = "avx2,popcnt")]
fn keep(
    [columns, values]: [&[[u16; LANES]]; 2],
    keeps: &[u8],
    [kept_columns, kept_values]: [&mut [u16]; 2],
) -> usize {
    let (keeps, mut kept) = (&keeps[..U16_COLUMNS], 0);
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
