#![allow(unsafe_code)]

use std::arch::x86_64::*;

const LOADED_BYTES: usize = 64;
/// The rest of a load is there for the varints that start late in the block.
const BLOCK_BYTES: usize = 60;
const LANES: usize = 16;

/// Decodes as far as it can, and returns the rest, which begins at a varint.
pub(super) fn append_most<'a>(bytes: &'a [u8], values: &mut Vec<u32>) -> &'a [u8] {
    if is_x86_feature_detected!("avx512vbmi")
        && is_x86_feature_detected!("avx512vbmi2")
        && is_x86_feature_detected!("popcnt")
    {
        // SAFETY: the processor has these features, and with them those that they build on.
        return unsafe { append_blocks(bytes, values) };
    }
    bytes
}

/// Each block yields the varints that start in it, so no block waits for the one before.
#[target_feature(enable = "avx512vbmi,avx512vbmi2,popcnt")]
fn append_blocks<'a>(bytes: &'a [u8], values: &mut Vec<u32>) -> &'a [u8] {
    values.reserve(bytes.len());
    let positions = load(&std::array::from_fn(|byte| byte as u8));
    let first_lanes = load(&std::array::from_fn(|byte| byte as u8 / 4));
    let mut done = 0;
    let mut count = values.len();
    let mut starts_at_first = 1;
    while let Some(block) = bytes[done..].first_chunk().map(|block| load(block)) {
        let continued = _mm512_movepi8_mask(block);
        let two_continued = continued & continued >> 1;
        if two_continued & two_continued >> 2 != 0 {
            break; // A varint of five bytes or more.
        }
        let starts = !continued << 1 | starts_at_first;
        let found = (starts << (LOADED_BYTES - BLOCK_BYTES)).count_ones() as usize;
        let start_positions = _mm512_maskz_compress_epi8(starts, positions);
        for first in (0..found).step_by(LANES) {
            let lanes = _mm512_add_epi8(first_lanes, _mm512_set1_epi8(first as i8));
            let lane_starts = _mm512_permutexvar_epi8(lanes, start_positions);
            let lane_positions = _mm512_add_epi8(lane_starts, _mm512_set1_epi32(0x0302_0100));
            let decoded = decode(_mm512_permutexvar_epi8(lane_positions, block));
            // SAFETY: at most one value was stored for each of the `done` bytes before the block, and
            // `first + LANES` is at most the 64 that were loaded. Each byte has room for a value.
            unsafe { _mm512_storeu_si512(values.as_mut_ptr().add(count + first).cast(), decoded) };
        }
        count += found;
        starts_at_first = starts >> BLOCK_BYTES & 1;
        done += BLOCK_BYTES;
    }
    // SAFETY: every value below `count` was there before, or has been stored.
    unsafe { values.set_len(count) };
    while done > 0 && bytes[done - 1] >= 0x80 {
        done += 1; // The tail of a varint that the last block has decoded.
    }
    &bytes[done..]
}

#[target_feature(enable = "avx512f")]
fn load(bytes: &[u8; LOADED_BYTES]) -> __m512i {
    // SAFETY: the array is as long as a vector.
    unsafe { _mm512_loadu_si512(bytes.as_ptr().cast()) }
}

/// The varint that each lane begins with.
#[target_feature(enable = "avx512bw")]
fn decode(lanes: __m512i) -> __m512i {
    let ends = _mm512_andnot_si512(lanes, _mm512_set1_epi8(i8::MIN));
    let below_first_end = _mm512_andnot_si512(ends, _mm512_sub_epi32(ends, _mm512_set1_epi32(1)));
    let digits = _mm512_and_si512(_mm512_and_si512(lanes, _mm512_set1_epi8(0x7f)), below_first_end);
    let pairs = _mm512_maddubs_epi16(_mm512_set1_epi16(i16::from_le_bytes([1, 128])), digits);
    _mm512_madd_epi16(pairs, _mm512_set1_epi32(1 << 30 | 1))
}
