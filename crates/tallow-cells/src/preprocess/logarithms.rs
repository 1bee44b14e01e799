//! ln(1 + x) over a cell's values, most of which are zero and most others small counts.

/// The logarithm of a count below this is computed once for a cell.
const REMEMBERED_COUNTS: usize = 32;

/// Replaces each value by ln(1 + value / divisor). An `Err` is the index and the value of one that
/// would come out not finite.
pub(super) fn take_logarithms(values: &mut [f32], divisor: f32) -> Result<(), (usize, f32)> {
    // 0 stands for one that is not known yet.
    let mut of_counts = [0.0; REMEMBERED_COUNTS];
    for (block, values) in values.chunks_mut(u64::BITS as usize).enumerate() {
        // A branch on each value would often be mispredicted.
        let mut nonzero = nonzero_bits(values);
        while nonzero != 0 {
            let index = nonzero.trailing_zeros() as usize;
            nonzero &= nonzero - 1;
            let value = values[index];
            let count = value as u8;
            let known = of_counts.get_mut(usize::from(count)).filter(|_| f32::from(count) == value);
            if let Some(&mut logarithm) = known
                && logarithm != 0.0
            {
                values[index] = logarithm;
                continue;
            }
            let logarithm = (value / divisor).ln_1p();
            if !logarithm.is_finite() {
                return Err((block * u64::BITS as usize + index, value));
            }
            values[index] = logarithm;
            if let Some(slot) = known {
                *slot = logarithm;
            }
        }
    }
    Ok(())
}

/// A bit for each of up to 64 values, the first value's lowest.
fn nonzero_bits(values: &[f32]) -> u64 {
    /// Multiplying eight bytes of 0 or 1 by this collects them as the bits of the top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;

    let mut bytes = [0; u64::BITS as usize];
    for (byte, &value) in bytes.iter_mut().zip(values) {
        *byte = u8::from(value != 0.0);
    }
    let mut bits = 0;
    for (number, &eight) in bytes.as_chunks().0.iter().enumerate() {
        bits |= (u64::from_le_bytes(eight).wrapping_mul(GATHER) >> 56) << (8 * number);
    }
    bits
}

#[cfg(test)]
mod tests {
    use tallow_loader::Rng;

    use super::*;

    #[test]
    fn it_has_the_bits_of_the_plain_formula() {
        let mut rng = Rng::new(&[0]);
        for length in 0..200 {
            let mut draw = || (rng.below(2) * rng.below(300)) as f32 / [1.0, 8.0][rng.below(2)];
            let stored: Vec<_> = (0..length).map(|_| draw()).collect();
            let mut values = stored.clone();
            take_logarithms(&mut values, 0.37).unwrap();
            assert_eq!(values, Vec::from_iter(stored.iter().map(|value| (value / 0.37).ln_1p())));
        }
    }

    #[test]
    fn a_value_with_no_logarithm_is_named() {
        for unfit in [-2.0, -7.5, f32::INFINITY] {
            let mut values = [1.0; 100];
            values[70] = unfit;
            assert_eq!(take_logarithms(&mut values, 2.0), Err((70, unfit)));
        }
    }
}
