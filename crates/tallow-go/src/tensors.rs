use candle_core::{Device, Result, Tensor};
use tallow_loader::to_tensor;

use crate::GoBatch;

/// A [`GoBatch`] on a device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GoTensors {
    /// `u32`, (batch, seq_len).
    pub inputs: Tensor,
    /// `u32`, (batch, seq_len).
    pub labels: Tensor,
    /// `u8`, (batch, seq_len): see [`GoBatch::mask`].
    pub mask: Option<Tensor>,
    /// How many of the first rows are real. Any others are filler.
    pub real_rows: usize,
    /// `u32`, (batch, seq_len): see [`GoBatch::positions`].
    pub positions: Option<Tensor>,
    /// `u32`, (batch, seq_len), as `tallow_ops::Attention::with_segments` takes them.
    pub segments: Option<Tensor>,
}

impl GoBatch {
    /// Copies each array once, to the device.
    pub fn to_device(&self, device: &Device) -> Result<GoTensors> {
        Ok(GoTensors {
            inputs: to_tensor(&self.inputs, device)?,
            labels: to_tensor(&self.labels, device)?,
            mask: self.mask.as_ref().map(|mask| to_tensor(mask, device)).transpose()?,
            real_rows: self.real_rows,
            positions: self.positions.as_ref().map(|all| to_tensor(all, device)).transpose()?,
            segments: self.segments.as_ref().map(|all| to_tensor(all, device)).transpose()?,
        })
    }
}
