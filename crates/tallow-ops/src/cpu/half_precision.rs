//! Between `f32` and half precision, on all threads. candle's own conversion takes one.

use candle_core::{DType, Result, Tensor, WithDType};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::slices::{flat, with_slices};
use super::{threads, vectorised};

/// As `to_dtype`, for a detached tensor on the CPU.
pub(crate) fn converted(tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    let numbers = match (tensor.dtype(), dtype) {
        (DType::BF16, DType::F32) => {
            flat(with_slices([tensor], |all| threads::map_numbers(all[0], bf16::widened))?)?
        }
        (DType::F16, DType::F32) => {
            flat(with_slices([tensor], |all| threads::map_numbers(all[0], f16::widened))?)?
        }
        (DType::F32, DType::BF16) => {
            flat(with_slices([tensor], |all| threads::map_numbers(all[0], round_to_bf16))?)?
        }
        (DType::F32, DType::F16) => convert(tensor, f16::round)?,
        _ => return tensor.to_dtype(dtype),
    };
    numbers.reshape(tensor.shape())
}

/// The tensors' numbers as `f32`. Those that are strided or of another type are copied for the call.
pub(super) fn with_floats<'a, T>(
    tensors: impl IntoIterator<Item = &'a Tensor>,
    read: impl FnOnce(&[&[f32]]) -> T,
) -> Result<T> {
    let widened = tensors.into_iter().map(|tensor| converted(&tensor.detach(), DType::F32));
    with_slices(&widened.collect::<Result<Vec<_>>>()?, read)
}

fn convert<From: WithDType, To: WithDType + Default>(
    tensor: &Tensor,
    convert_part: impl Fn(&[From], &mut [To]) + Sync,
) -> Result<Tensor> {
    flat(with_slices([tensor], |all| {
        threads::fill(all[0].len(), threads::TASK, |start, part| {
            convert_part(&all[0][start..start + part.len()], part);
        })
    })?)
}

/// A float whose every value an `f32` holds. The `half` crate's conversions branch, and get no vectors.
pub(super) trait Widen: Copy {
    fn widened(self) -> f32;
}

impl Widen for f32 {
    #[inline(always)]
    fn widened(self) -> f32 {
        self
    }
}

impl Widen for bf16 {
    /// A `bf16` is the upper half of an `f32`.
    #[inline(always)]
    fn widened(self) -> f32 {
        f32::from_bits(u32::from(self.to_bits()) << 16)
    }
}

impl Widen for f16 {
    #[inline(always)]
    fn widened(self) -> f32 {
        /// The difference of the two types' exponent biases, in an `f32`'s exponent.
        const BIAS: u32 = (127 - 15) << 23;
        let bits = u32::from(self.to_bits());
        let sign = (bits & 0x8000) << 16;
        let magnitude = bits & 0x7fff;
        let subnormal = magnitude as f32 * (1.0 / (1 << 24) as f32);
        let is_finite = magnitude < 0x7c00;
        let normal = (magnitude << 13) + if is_finite { BIAS } else { 2 * BIAS };
        f32::from_bits(sign | if magnitude < 0x400 { subnormal.to_bits() } else { normal })
    }
}

/// A float of 16 bits. The two slices of each call are of one length.
pub(super) trait Half: Widen + WithDType + Default {
    fn widen(narrow: &[Self], wide: &mut [f32]) {
        vectorised!(for (wide, narrow) in wide.iter_mut().zip(narrow) {
            *wide = narrow.widened();
        });
    }

    /// Rounds to the nearest, with ties to even.
    fn round(wide: &[f32], narrow: &mut [Self]);
}

#[inline(always)]
fn round_to_bf16(wide: f32) -> bf16 {
    let bits = wide.to_bits();
    let is_odd = bits >> 16 & 1;
    let rounded = (bits.wrapping_add(0x7fff + is_odd) >> 16) as u16;
    if wide.is_nan() { bf16::NAN } else { bf16::from_bits(rounded) }
}

impl Half for bf16 {
    fn round(wide: &[f32], narrow: &mut [Self]) {
        vectorised!(for (narrow, &wide) in narrow.iter_mut().zip(wide) {
            *narrow = round_to_bf16(wide);
        });
    }
}

impl Half for f16 {
    fn round(wide: &[f32], narrow: &mut [Self]) {
        narrow.convert_from_f32_slice(wide);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_f16_widens_as_in_the_half_crate() {
        for narrow in (0..=u16::MAX).map(f16::from_bits) {
            let wide = narrow.widened();
            let is_same = wide.to_bits() == narrow.to_f32().to_bits();
            assert!(is_same || (wide.is_nan() && narrow.is_nan()), "{narrow:e}");
        }
    }

    #[test]
    fn bf16_rounds_as_the_half_crate_does() {
        let low_halves = [0, 1, 0x7fff, 0x8000, 0x8001, 0xffff];
        let bits = (0..=0xffff).flat_map(|high| low_halves.map(|low| high << 16 | low));
        let wide: Vec<_> = bits.map(f32::from_bits).collect();
        let mut narrow = vec![bf16::ZERO; wide.len()];
        bf16::round(&wide, &mut narrow);
        for (wide, narrow) in wide.into_iter().zip(narrow) {
            let is_same = narrow.to_bits() == bf16::from_f32(wide).to_bits();
            assert!(is_same || (wide.is_nan() && narrow.is_nan()), "{wide:e}");
        }
    }
}
