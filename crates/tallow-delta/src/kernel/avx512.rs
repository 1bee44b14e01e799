//! The kernel compiled for AVX-512, which tests 32 columns against the subset in one step.
#![allow(unsafe_code, reason = "processor features are found at run time; loads are masked")]

use std::arch::x86_64::*;
use std::sync::LazyLock;

use bytemuck::{cast, cast_slice, cast_slice_mut, pod_read_unaligned};

use super::avx2;
use super::limits::{MOST_LANES, WINDOW_WORDS};
use super::plain::Kernel;
use crate::matrix::{Column, Matrix, Row, Value};

/// Lets the benchmark time the AVX2 kernel on a processor that has AVX-512.
static IS_TURNED_OFF: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("TALLOW_BENCH_NO_AVX512").is_some());

/// False, with nothing done, on a processor without VBMI2 or for entries of other sizes.
pub(super) fn run<C: Column, V: Value>(
    kernel: &mut Kernel<'_, C, V>,
    pair: [Matrix<'_, C, V>; 2],
    stats: &mut [[f32; 4]],
) -> bool {
    let is_able = (size_of::<C>(), size_of::<V>()) == (2, 2)
        && !*IS_TURNED_OFF
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512vbmi2")
        && is_x86_feature_detected!("popcnt");
    if is_able {
        // SAFETY: the processor has the features that the function is compiled for.
        unsafe { run_unchecked(kernel, pair, stats) };
    }
    is_able
}

#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
fn run_unchecked<C: Column, V: Value>(
    kernel: &mut Kernel<'_, C, V>,
    pair: [Matrix<'_, C, V>; 2],
    stats: &mut [[f32; 4]],
) {
    let bits = &kernel.subset.bits[..];
    let keep_row = |row: Row<'_, C, V>, _: &[u8], columns: &mut [C], values: &mut [V]| {
        let from = [cast_slice(row.columns), cast_slice(row.values)];
        keep(from, bits, [cast_slice_mut(columns), cast_slice_mut(values)])
    };
    kernel.run_with(
        pair,
        stats,
        keep_row,
        |row| avx2::fetch(row),
        |from, into| avx2::widen(from, into),
        |groups| avx2::moments(groups),
    );
}

#[inline]
#[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
fn keep(
    [columns, values]: [&[u16]; 2],
    bits: &[u16],
    [kept_columns, kept_values]: [&mut [u16]; 2],
) -> usize {
    let mut kept = 0;
    for (columns, values) in columns.chunks(MOST_LANES).zip(values.chunks(MOST_LANES)) {
        let (lanes, mut untested) = load(columns);
        let words = _mm512_srli_epi16::<4>(lanes);
        let own_bits =
            _mm512_sllv_epi16(_mm512_set1_epi16(1), _mm512_and_si512(lanes, _mm512_set1_epi16(15)));
        let mut mask = 0;
        // Columns rise, so one window of the bitmap, from the first of them, mostly covers all.
        while untested != 0 {
            let first = usize::from(columns[untested.trailing_zeros() as usize] >> 4);
            let [low, high]: [__m512i; 2] =
                pod_read_unaligned(cast_slice(&bits[first..][..WINDOW_WORDS]));
            let places = _mm512_sub_epi16(words, _mm512_set1_epi16(first as i16));
            let inside = _mm512_mask_cmplt_epu16_mask(
                untested,
                places,
                _mm512_set1_epi16(WINDOW_WORDS as i16),
            );
            mask |= _mm512_mask_test_epi16_mask(
                inside,
                _mm512_permutex2var_epi16(low, places, high),
                own_bits,
            );
            untested &= !inside;
        }
        let to_front =
            |lanes| -> [u16; MOST_LANES] { cast(_mm512_maskz_compress_epi16(mask, lanes)) };
        kept_columns[kept..][..MOST_LANES].copy_from_slice(&to_front(lanes));
        kept_values[kept..][..MOST_LANES].copy_from_slice(&to_front(load(values).0));
        kept += mask.count_ones() as usize;
    }
    kept
}

/// Up to 32 numbers, and the mask of the lanes that they fill.
#[inline]
#[target_feature(enable = "avx512bw")]
fn load(numbers: &[u16]) -> (__m512i, u32) {
    let mask = ((1u64 << numbers.len().min(MOST_LANES)) - 1) as u32;
    // SAFETY: a masked load touches only the lanes of its mask, and those lie within the slice.
    (unsafe { _mm512_maskz_loadu_epi16(mask, numbers.as_ptr().cast()) }, mask)
}
