//! Floats of 16 bits, and rounding other than to nearest.

use half::f16;

/// What a card gives for NaN, in both 16-bit types.
const HALF_NAN: u32 = 0x7fff;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    TowardZero,
    Down,
    Up,
}

/// Widens the low half of a word.
#[inline(always)]
pub(crate) fn from_bf16(word: u32) -> f32 {
    f32::from_bits(word << 16)
}

#[inline(always)]
pub(crate) fn to_bf16(value: f32) -> u32 {
    let bits = value.to_bits();
    let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16;
    if value.is_nan() { HALF_NAN } else { rounded }
}

/// Widens the low half of a word, with no branch.
#[inline(always)]
pub(crate) fn from_f16(word: u32) -> f32 {
    // The exponents' biases differ by 112. A product mends that for subnormal numbers too.
    const TWO_TO_THE_112: f32 = f32::from_bits((127 + 112) << 23);
    let magnitude = (word & 0x7fff) << 13;
    let finite = (f32::from_bits(magnitude) * TWO_TO_THE_112).to_bits();
    let bits = if word & 0x7c00 == 0x7c00 { magnitude | 0x7f80_0000 } else { finite };
    f32::from_bits(bits | (word & 0x8000) << 16)
}

#[inline(always)]
pub(crate) fn to_f16(value: f32) -> u32 {
    if value.is_nan() { HALF_NAN } else { f16::from_f32_const(value).to_bits().into() }
}

/// Narrows so that a second rounding, to 16 bits, gives what one rounding would.
pub(crate) fn to_f32_odd(value: f64) -> f32 {
    let cut = to_f32(value, 0.0, Direction::TowardZero);
    f32::from_bits(cut.to_bits() | u32::from(f64::from(cut) != value))
}

/// Rounds `value + remainder`, where the remainder is too small to change `value`.
#[inline(always)]
pub(crate) fn to_f32(value: f64, remainder: f64, direction: Direction) -> f32 {
    let nearest = value as f32;
    let error = (value - f64::from(nearest)) + remainder;
    let goes_down = direction.is_down(value);
    if goes_down && error < 0.0 {
        nearest.next_down()
    } else if !goes_down && error > 0.0 {
        nearest.next_up()
    } else {
        nearest
    }
}

#[inline(always)]
pub(crate) fn multiply_add_f32(a: f32, b: f32, c: f32, direction: Direction) -> f32 {
    // The product is exact in f64.
    let (sum, remainder) = exact_sum(f64::from(a) * f64::from(b), c.into());
    to_f32(sum, remainder, direction)
}

pub(crate) fn add_f64(a: f64, b: f64, direction: Direction) -> f64 {
    let (sum, remainder) = exact_sum(a, b);
    let goes_down = direction.is_down(sum);
    if goes_down && remainder < 0.0 {
        sum.next_down()
    } else if !goes_down && remainder > 0.0 {
        sum.next_up()
    } else {
        sum
    }
}

/// The nearest sum, and what it lacks: Knuth's two-sum.
#[inline(always)]
fn exact_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let part_of_b = sum - a;
    (sum, (a - (sum - part_of_b)) + (b - part_of_b))
}

impl Direction {
    #[inline(always)]
    fn is_down(self, value: f64) -> bool {
        self == Direction::Down || (self == Direction::TowardZero && value > 0.0)
    }
}
