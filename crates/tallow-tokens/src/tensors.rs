use candle_core::{Device, Result, Tensor};
use tallow_loader::to_tensor;

use crate::TokenBatch;

/// A [`TokenBatch`] on a device. Every tensor is (batch, seq_len).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TokenTensors {
    /// `u32`.
    pub inputs: Tensor,
    /// `u32`.
    pub labels: Tensor,
    /// `u8`: see [`TokenBatch::mask`].
    pub mask: Option<Tensor>,
    /// `u32`: see [`TokenBatch::positions`].
    pub positions: Option<Tensor>,
    /// `u32`, as `tallow_ops::Attention::with_segments` takes them.
    pub segments: Option<Tensor>,
    /// How many of the first rows are real. Any others are filler.
    pub real_rows: usize,
}

impl TokenBatch {
    /// Copies each array once, to the device.
    pub fn to_device(&self, device: &Device) -> Result<TokenTensors> {
        Ok(TokenTensors {
            inputs: to_tensor(&self.inputs, device)?,
            labels: to_tensor(&self.labels, device)?,
            mask: self.mask.as_ref().map(|mask| to_tensor(mask, device)).transpose()?,
            positions: self.positions.as_ref().map(|all| to_tensor(all, device)).transpose()?,
            segments: self.segments.as_ref().map(|all| to_tensor(all, device)).transpose()?,
            real_rows: self.real_rows,
        })
    }
}
