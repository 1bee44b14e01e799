//! Two normal numbers from two random words, by Box and Muller's transform.
//!
//! Each library's logarithm and sine round in their own way. These use only the arithmetic that IEEE
//! 754 fixes, and cuda/noise.cu takes the same steps, so every device gives the same bits.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, TAU};

/// A point whose squared distance is −2 ln u for a uniform u, at a uniform angle. As u is at least
/// 2⁻³², the distance is at most 6.67.
#[inline(always)]
pub(super) fn normal_pair(distance_word: u32, angle_word: u32) -> [f32; 2] {
    let uniform = (distance_word | 1) as f32 * (1.0 / WORD_VALUES);
    let distance = (-2.0 * ln(uniform)).sqrt();
    let [cos, sin] = point_on_circle(angle_word);
    [distance * cos, distance * sin]
}

const WORD_VALUES: f32 = (1u64 << 32) as f32;

/// Splits `x` into a power of two and a rest from √½ to √2, whose logarithm is 2 artanh of `ratio`.
#[inline(always)]
fn ln(x: f32) -> f32 {
    let twos = (x.to_bits() as i32 - FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let rest = f32::from_bits((x.to_bits() as i32 - (twos << 23)) as u32);
    let ratio = (rest - 1.0) / (rest + 1.0);
    let series = series([2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0], ratio * ratio);
    twos as f32 * LN_2 + ratio * series
}

/// The cosine and sine of `word` / 2³² of a turn, from those of its distance to the nearest quarter.
#[inline(always)]
fn point_on_circle(word: u32) -> [f32; 2] {
    let quarters = word.wrapping_add(1 << 29) >> 30;
    let angle = word.wrapping_sub(quarters << 30) as i32 as f32 * (TAU / WORD_VALUES);
    let square = angle * angle;
    let cos = series([1.0 / 40320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5, 1.0], square);
    let sin = angle * series([1.0 / 362880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0], square);
    let [cos, sin] = if quarters & 1 == 1 { [-sin, cos] } else { [cos, sin] };
    if quarters & 2 == 2 { [-cos, -sin] } else { [cos, sin] }
}

/// The highest power's coefficient comes first. Each product is rounded before it is added.
#[inline(always)]
fn series([a, b, c, d, e]: [f32; 5], x: f32) -> f32 {
    (((a * x + b) * x + c) * x + d) * x + e
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_logarithm_and_the_circle_are_those_of_the_standard_library() {
        for word in (0..=u32::MAX).step_by(40_009).chain([1, 3, 1 << 29, 7 << 29, u32::MAX]) {
            let uniform = (word | 1) as f32 / WORD_VALUES;
            let expected = f64::from(uniform).ln();
            assert!((f64::from(ln(uniform)) - expected).abs() <= 3e-7 * -expected, "{uniform}");

            let angle = std::f64::consts::TAU * f64::from(word) / f64::from(WORD_VALUES);
            let [cos, sin] = point_on_circle(word).map(f64::from);
            assert!((cos - angle.cos()).hypot(sin - angle.sin()) < 2e-7, "{angle}");
        }
    }
}
