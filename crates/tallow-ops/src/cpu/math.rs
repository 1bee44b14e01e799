//! Arithmetic on rows, written so that the compiler turns it into vector instructions.

use std::f32::consts::LOG2_E;

/// Sums are kept in this many parts, whatever the processor's vectors hold.
const LANES: usize = 32;

/// eˣ for x up to 0, within a unit or two in the last place. It is 0 from −87 down.
#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    /// Adding this leaves a number's nearest integer in the lowest bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    /// ln 2 in two parts, the first short enough that its multiples are exact.
    const LN_2: [f32; 2] = [710.0 / 1024.0, (std::f64::consts::LN_2 - 710.0 / 1024.0) as f32];
    const TAYLOR: [f32; 8] =
        [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];

    let rounded = x * LOG2_E + ROUNDER;
    let twos = rounded - ROUNDER;
    let rest = x - twos * LN_2[0] - twos * LN_2[1];
    let power_of_two = f32::from_bits(rounded.to_bits().wrapping_add(127) << 23);
    let value = polynomial(TAYLOR, rest) * power_of_two;
    if x < -87.0 { 0.0 } else { value }
}

/// The highest power's coefficient comes first.
#[inline(always)]
pub(crate) fn polynomial<const N: usize>(coefficients: [f32; N], x: f32) -> f32 {
    let mut value = coefficients[0];
    for coefficient in &coefficients[1..] {
        value = value * x + coefficient;
    }
    value
}

/// Reduces a `term` of each pair with `join`, whose neutral element is `start`.
#[inline(always)]
fn reduce(
    [left, right]: [&[f32]; 2],
    start: f32,
    term: impl Fn(f32, f32) -> f32,
    join: impl Fn(f32, f32) -> f32,
) -> f32 {
    let (left_chunks, left_rest) = left.as_chunks::<LANES>();
    let (right_chunks, right_rest) = right[..left.len()].as_chunks::<LANES>();
    let mut parts = [start; LANES];
    for (left, right) in left_chunks.iter().zip(right_chunks) {
        for lane in 0..LANES {
            parts[lane] = join(parts[lane], term(left[lane], right[lane]));
        }
    }
    // The barrier keeps the loop above in whole vectors, whatever is done with their lanes below.
    let parts = std::hint::black_box(&mut parts);
    for (part, (&left, &right)) in parts.iter_mut().zip(left_rest.iter().zip(right_rest)) {
        *part = join(*part, term(left, right));
    }
    for half in [16, 8, 4, 2, 1] {
        for lane in 0..half {
            parts[lane] = join(parts[lane], parts[lane + half]);
        }
    }
    parts[0]
}

#[inline(always)]
pub(crate) fn sum(row: &[f32]) -> f32 {
    reduce([row, row], 0.0, |x, _| x, |a, b| a + b)
}

#[inline(always)]
pub(crate) fn dot(left: &[f32], right: &[f32]) -> f32 {
    reduce([left, right], 0.0, |a, b| a * b, |a, b| a + b)
}

/// The sum of the squared distances from `centre`.
#[inline(always)]
pub(crate) fn squares_around(row: &[f32], centre: f32) -> f32 {
    reduce([row, row], 0.0, |x, _| (x - centre) * (x - centre), |a, b| a + b)
}

#[inline(always)]
pub(crate) fn add_to(total: &mut [f32], row: &[f32]) {
    total.iter_mut().zip(row).for_each(|(total, x)| *total += x);
}

#[inline(always)]
pub(crate) fn add_scaled(total: &mut [f32], row: &[f32], factor: f32) {
    total.iter_mut().zip(row).for_each(|(total, x)| *total += x * factor);
}

#[inline(always)]
pub(crate) fn scale(row: &mut [f32], factor: f32) {
    row.iter_mut().for_each(|x| *x *= factor);
}

/// Replaces each `x` by exp(x − shift), with a shift that keeps those from overflowing. Gives the
/// shift and their sum.
#[inline(always)]
pub(crate) fn exponentiate(row: &mut [f32]) -> (f32, f32) {
    let most = reduce([row, row], f32::NEG_INFINITY, |x, _| x, |a, b| if a > b { a } else { b });
    let shift = if most == f32::NEG_INFINITY { 0.0 } else { most };
    for x in row.iter_mut() {
        *x = exp(*x - shift);
    }
    (shift, sum(row))
}

/// A row that is −∞ throughout becomes zeros.
#[inline(always)]
pub(crate) fn softmax(row: &mut [f32]) {
    let (_, total) = exponentiate(row);
    scale(row, if total == 0.0 { 0.0 } else { 1.0 / total });
}

/// Turns the gradient of a softmax's `weights` into that of its scores.
#[inline(always)]
pub(crate) fn softmax_backward(gradient: &mut [f32], weights: &[f32]) {
    let mean = dot(gradient, weights);
    for (gradient, weight) in gradient.iter_mut().zip(weights) {
        *gradient = weight * (*gradient - mean);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_is_that_of_the_standard_library() {
        for x in (0..870_000).map(|step| step as f32 * -1e-4) {
            let error = f64::from(exp(x)) / f64::from(x).exp() - 1.0;
            assert!(error.abs() < 2.0 * f64::from(f32::EPSILON), "{x}: {error}");
        }
        assert_eq!([0.0, -88.0, -1e30, f32::NEG_INFINITY].map(exp), [1.0, 0.0, 0.0, 0.0]);
        assert!(exp(f32::NAN).is_nan());
    }
}
