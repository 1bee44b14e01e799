use super::limits::LANES;

/// One pass over a row's differences, each lane on its own.
pub(super) struct Moments {
    pub(super) sums: [f64; LANES],
    pub(super) squares: [f64; LANES],
    /// Both with zero among the values.
    pub(super) max: f32,
    pub(super) min: f32,
}

#[inline(always)]
pub(super) fn moments(groups: &[[f32; LANES]]) -> Moments {
    let mut sums = [0f64; LANES];
    let mut squares = [0f64; LANES];
    for group in groups {
        for lane in 0..LANES {
            let delta = f64::from(group[lane]);
            sums[lane] += delta;
            squares[lane] += delta * delta;
        }
    }
    // Above zero a float's bits order as a signed number, and below zero, reversed, as unsigned.
    let bits = groups.as_flattened().iter().map(|delta| delta.to_bits());
    let max = bits.clone().fold(0, |max, bits| max.max(bits.cast_signed()));
    let min = bits.fold((-0f32).to_bits(), u32::max);
    Moments { sums, squares, max: f32::from_bits(max.cast_unsigned()), min: f32::from_bits(min) }
}

/// Mean, standard deviation, max and min of a row of `width` numbers. `deltas` holds those that
/// are not zero, among any number of zeros.
#[inline(always)]
pub(super) fn row(
    deltas: &[f32],
    Moments { sums, squares, max, min }: Moments,
    width: usize,
) -> [f32; 4] {
    let sum = total(sums);
    let count = width as f64;
    let mean = sum / count;
    let nonzero = || deltas.iter().copied().filter(|&delta| delta != 0.0);
    if deltas.len() >= width
        && deltas.iter().map(|&delta| u32::from(delta != 0.0)).sum::<u32>() as usize == width
    {
        let spread: f64 = nonzero().map(|delta| (f64::from(delta) - mean).powi(2)).sum();
        let max = nonzero().fold(f32::MIN, f32::max);
        let min = nonzero().fold(f32::MAX, f32::min);
        return [mean as f32, (spread / (count - 1.0)).sqrt() as f32, max, min];
    }

    // With a zero in the row the spread is at least the mean's square, so little cancels here.
    let spread = (total(squares) - sum * mean).max(0.0);
    let std = (spread / (count - 1.0)).sqrt();
    [mean as f32, std as f32, max + 0.0, min + 0.0]
}

#[inline(always)]
fn total([a, b, c, d, e, f, g, h]: [f64; LANES]) -> f64 {
    ((a + e) + (c + g)) + ((b + f) + (d + h))
}
