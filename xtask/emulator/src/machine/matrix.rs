//! The tensor cores' instructions.
//!
//! Both deal in fragments: 8 × 8 matrices of 16-bit values, in one register. Lane `4 × row + pair`
//! holds that row's columns `2 × pair` and `2 × pair + 1`.

use super::Machine;
use super::shared::Use;
use super::transfer::read;
use super::warp::Warp;
use crate::error::Result;
use crate::program::{Address, MatrixProduct};
use crate::registers::{ALL_LANES, LANES, Registers, Row, each_lane};
use crate::rounding::{from_bf16, from_f16};

const SIDE: usize = 8;
const PAIRS: usize = SIDE / 2;
const ROW_BYTES: usize = 16;

type Fragment = [[f32; SIDE]; SIDE];

impl Machine<'_> {
    /// Each eight lanes give the addresses of one fragment's rows.
    #[inline(always)]
    pub(super) fn load_matrices(
        &mut self,
        warp: &mut Warp,
        address: &Address,
        is_transposed: bool,
        results: &[Row],
    ) -> Result<()> {
        let addressing = ALL_LANES >> (LANES - SIDE * results.len());
        let pointers = self.locate(warp, address, ROW_BYTES, Use::Read, addressing)?;
        for (rows, &result) in pointers.chunks_exact(SIDE).zip(results) {
            // SAFETY: each pointer is good for a row.
            let matrix: [[u16; SIDE]; SIDE] =
                std::array::from_fn(|row| unsafe { read((rows[row], 0)) });
            let join = |low: u16, high: u16| u32::from(high) << 16 | u32::from(low);
            let words = if is_transposed {
                each_lane(|lane| {
                    let (column, row) = first_place(lane);
                    join(matrix[row][column], matrix[row + 1][column])
                })
            } else {
                each_lane(|lane| {
                    let (row, column) = first_place(lane);
                    join(matrix[row][column], matrix[row][column + 1])
                })
            };
            warp.registers.set_words(result, &words, ALL_LANES);
        }
        Ok(())
    }
}

/// The row and column of the first of a lane's two values.
#[inline(always)]
fn first_place(lane: usize) -> (usize, usize) {
    (lane / PAIRS, lane % PAIRS * 2)
}

/// The left factor's fragments are its top left, bottom left, top right and bottom right. The right
/// factor's are its top and bottom, transposed. The sums take two registers for each 8 × 8.
#[inline(always)]
pub(super) fn multiply(registers: &mut Registers, product: &MatrixProduct) {
    let mut sums = [[[0.0; SIDE]; SIDE]; 2];
    for (sums, rows) in sums.iter_mut().zip(product.addend.chunks_exact(2)) {
        *sums =
            interleave(&each_lane(registers.read(rows[0])), &each_lane(registers.read(rows[1])));
    }
    for (depth, &right) in product.right.iter().enumerate() {
        let right = transpose(&widen(registers.words(right), product.is_bf16));
        for (sums, &left) in sums.iter_mut().zip(&product.left[2 * depth..]) {
            add_product(sums, &widen(registers.words(left), product.is_bf16), &right);
        }
    }
    for (sums, rows) in sums.iter().zip(product.result.chunks_exact(2)) {
        let sums = sums.as_flattened();
        registers.write(rows[0], &each_lane(|lane| sums[2 * lane]), ALL_LANES);
        registers.write(rows[1], &each_lane(|lane| sums[2 * lane + 1]), ALL_LANES);
    }
}

#[inline(always)]
fn add_product(sums: &mut Fragment, left: &Fragment, right: &Fragment) {
    for (sums, left) in sums.iter_mut().zip(left) {
        for (factor, right) in left.iter().zip(right) {
            for (sum, value) in sums.iter_mut().zip(right) {
                *sum = factor.mul_add(*value, *sum);
            }
        }
    }
}

#[inline(always)]
fn widen(words: &[u32; LANES], is_bf16: bool) -> Fragment {
    if is_bf16 {
        let low = each_lane(|lane| from_bf16(words[lane]));
        interleave(&low, &each_lane(|lane| from_bf16(words[lane] >> 16)))
    } else {
        let low = each_lane(|lane| from_f16(words[lane]));
        interleave(&low, &each_lane(|lane| from_f16(words[lane] >> 16)))
    }
}

#[inline(always)]
fn interleave(even_columns: &[f32; LANES], odd_columns: &[f32; LANES]) -> Fragment {
    let mut fragment = [[0.0; SIDE]; SIDE];
    let values = fragment.as_flattened_mut();
    for lane in 0..LANES {
        values[2 * lane] = even_columns[lane];
        values[2 * lane + 1] = odd_columns[lane];
    }
    fragment
}

#[inline(always)]
fn transpose(fragment: &Fragment) -> Fragment {
    let mut transposed = [[0.0; SIDE]; SIDE];
    for (row, values) in fragment.iter().enumerate() {
        for (column, &value) in values.iter().enumerate() {
            transposed[column][row] = value;
        }
    }
    transposed
}
