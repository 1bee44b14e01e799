#![allow(unsafe_code)]

use std::arch::x86_64::*;

const BLOCK_BYTES: usize = 32;
/// The last eight bytes of a block are loaded with the eight after them.
const LOOK_AHEAD_BYTES: usize = 8;

/// For each set of bytes, among eight, at which a varint starts: the shuffle that puts the
/// four bytes from the n-th start into the n-th 32-bit lane.
static SHUFFLES: [[u8; 32]; 256] = {
    let mut table = [[0x80; 32]; 256];
    let mut starts = 0;
    while starts < 256 {
        let mut rest = starts as u32;
        let mut byte = 0;
        while rest != 0 {
            table[starts][byte] = (rest.trailing_zeros() as usize + byte % 4) as u8;
            byte += 1;
            if byte % 4 == 0 {
                rest &= rest - 1;
            }
        }
        starts += 1;
    }
    table
};

/// Decodes as far as it can, and returns the rest, which begins at a varint.
pub(super) fn append_most<'a>(bytes: &'a [u8], values: &mut Vec<u32>) -> &'a [u8] {
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt") {
        // SAFETY: the processor has both features.
        return unsafe { append_blocks(bytes, values) };
    }
    bytes
}

/// Each block yields the varints that start in it, so no block waits for the one before.
#[target_feature(enable = "avx2,popcnt")]
fn append_blocks<'a>(bytes: &'a [u8], values: &mut Vec<u32>) -> &'a [u8] {
    values.reserve(bytes.len());
    let mut done = 0;
    let mut count = values.len();
    let mut starts_at_first = 1;
    while let Some(block) = bytes[done..].first_chunk::<{ BLOCK_BYTES + LOOK_AHEAD_BYTES }>() {
        let continued_from = |offset: usize| {
            // SAFETY: the offsets used are 0 and 8, and the block has 40 bytes.
            let loaded = unsafe { _mm256_loadu_si256(block.as_ptr().add(offset).cast()) };
            u64::from(_mm256_movemask_epi8(loaded) as u32) << offset
        };
        let continued = continued_from(0) | continued_from(LOOK_AHEAD_BYTES);
        let two_continued = continued & continued >> 1;
        if two_continued & two_continued >> 2 != 0 {
            break; // A varint of five bytes or more.
        }
        let starts = !continued << 1 | starts_at_first;
        for offset in [0, 8, 16, 24] {
            let starts = (starts >> offset) as u8;
            // SAFETY: `offset + 16` is within the block's 40 bytes, and a shuffle has 32. At
            // most one value was stored for each of the `done + offset` bytes before these
            // eight, so eight more fit in the room reserved: a value for every byte.
            unsafe {
                let window = _mm_loadu_si128(block.as_ptr().add(offset).cast());
                let shuffle = _mm256_loadu_si256(SHUFFLES[usize::from(starts)].as_ptr().cast());
                let lanes = _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(window), shuffle);
                _mm256_storeu_si256(values.as_mut_ptr().add(count).cast(), decode(lanes));
            }
            count += starts.count_ones() as usize;
        }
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

/// The varint that each lane begins with.
#[target_feature(enable = "avx2")]
fn decode(lanes: __m256i) -> __m256i {
    let ends = _mm256_andnot_si256(lanes, _mm256_set1_epi8(i8::MIN));
    let below_first_end = _mm256_andnot_si256(ends, _mm256_sub_epi32(ends, _mm256_set1_epi32(1)));
    let digits = _mm256_and_si256(_mm256_and_si256(lanes, _mm256_set1_epi8(0x7f)), below_first_end);
    let pairs = _mm256_maddubs_epi16(_mm256_set1_epi16(i16::from_le_bytes([1, 128])), digits);
    _mm256_madd_epi16(pairs, _mm256_set1_epi32(1 << 30 | 1))
}
