//! Random numbers that have no state, and dropout.

mod box_muller;
pub(crate) mod draw;
pub(crate) mod dropout;
pub(crate) mod philox;

use candle_core::{DType, Device, Result, Shape, Tensor, bail};
use half::{bf16, f16};

use self::draw::{Distribution, Draw};
use self::dropout::Dropout;
use self::philox::Stream;
use crate::cpu;
use crate::operation::{apply, check_fits_candle};
use crate::path::Path;
use crate::tensors::check_float;

/// Dropout and noise that follow from a seed, a step and a name, with the same bits on every device.
///
/// It has no state, so a resumed run and a [recomputed](crate::recompute()) block draw what they drew
/// before. For the same reason two draws from one `Noise` use the same random bits: give each use a
/// name of its own.
///
/// ```
/// # use candle_core::{DType, Device};
/// # use tallow_ops::Noise;
/// # let [seed, step] = [7, 100];
/// let noise = Noise::new(seed).at_step(step);
/// let x = noise.named("x0").normal((2, 8), DType::F32, &Device::Cpu)?;
/// let dropped = noise.named("blocks.3").dropout(&x, 0.1)?;
/// # Ok::<(), candle_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Noise(Stream);

/// Each new key is drawn with the old one, at one of these steps, which no run reaches.
const NAME_STEP: u64 = u64::MAX;
const RANK_STEP: u64 = u64::MAX - 1;

impl Noise {
    /// At step 0, with no name.
    pub fn new(seed: u64) -> Self {
        Self(Stream { key: seed, step: 0 })
    }

    /// The same noise at another step. Where a step has several batches, count the batches.
    pub fn at_step(self, step: u64) -> Self {
        Self(Stream { step, ..self.0 })
    }

    /// Noise that is independent of this one's, and of any other name's. Names nest, so a block can
    /// name the parts of the noise that it is given.
    pub fn named(self, name: &str) -> Self {
        let mut noise = self.branch(NAME_STEP, name.len() as u64);
        for part in name.as_bytes().chunks(size_of::<u64>()) {
            let mut bytes = [0; size_of::<u64>()];
            bytes[..part.len()].copy_from_slice(part);
            noise = noise.branch(NAME_STEP, u64::from_le_bytes(bytes));
        }
        noise
    }

    /// Noise that is independent of any other rank's. Without this, all ranks draw the same.
    pub fn for_rank(self, rank: usize) -> Self {
        self.branch(RANK_STEP, rank as u64)
    }

    /// Sets each number to 0 with this probability, and divides the others by 1 − `probability`. The
    /// backward pass draws the mask again, so none is kept.
    pub fn dropout(self, x: &Tensor, probability: f64) -> Result<Tensor> {
        if !(0.0..=1.0).contains(&probability) {
            bail!("dropout: the probability must be from 0 to 1, not {probability}");
        }
        if probability == 0.0 {
            return Ok(x.clone());
        }
        let threshold = (probability * (1u64 << u32::BITS) as f64) as u32;
        let factor = if probability == 1.0 { 0.0 } else { (1.0 - probability).recip() as f32 };
        let mask = Draw { stream: self.0, distribution: Distribution::Mask { threshold, factor } };
        apply(Dropout { mask }, &[x], x.shape().clone())
    }

    /// Normal numbers of mean 0 and deviation 1. They are drawn in `f32`, and converted to `dtype`.
    pub fn normal(self, shape: impl Into<Shape>, dtype: DType, device: &Device) -> Result<Tensor> {
        self.draw(Distribution::Normal, shape.into(), dtype, device)
    }

    /// Uniform numbers from 0 to below 1. They have as many bits as `dtype` holds, and 24 at most, so
    /// none rounds to 1.
    pub fn uniform(self, shape: impl Into<Shape>, dtype: DType, device: &Device) -> Result<Tensor> {
        let bits = match dtype {
            DType::BF16 => bf16::MANTISSA_DIGITS,
            DType::F16 => f16::MANTISSA_DIGITS,
            _ => f32::MANTISSA_DIGITS,
        };
        self.draw(Distribution::Uniform { bits }, shape.into(), dtype, device)
    }

    fn branch(self, step: u64, label: u64) -> Self {
        let [low, high, ..] = Stream { step, ..self.0 }.block(label);
        Self(Stream { key: u64::from(high) << 32 | u64::from(low), ..self.0 })
    }

    fn draw(
        self,
        distribution: Distribution,
        shape: Shape,
        dtype: DType,
        device: &Device,
    ) -> Result<Tensor> {
        check_float("noise", dtype)?;
        let count = shape.elem_count();
        let draw = Draw { stream: self.0, distribution };
        let numbers = match Path::of(device, dtype)? {
            _ if count == 0 => Tensor::zeros(0, dtype, device)?,
            Path::Cpu => cpu::converted(&cpu::draw(draw, count)?, dtype)?,
            Path::Cuda(cuda) if cuda.takes(&draw, dtype)? => cuda.draw(draw, count, dtype, None)?,
            _ => {
                check_fits_candle("noise", count, device)?;
                draw.plainly(count, device)?.to_dtype(dtype)?
            }
        };
        numbers.reshape(shape)
    }
}
