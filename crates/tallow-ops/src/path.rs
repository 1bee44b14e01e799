//! Which back end computes on a tensor.

use candle_core::{DType, Device, Result};

use crate::cuda::Cuda;
use crate::plain_path::is_on_plain_path;

pub(crate) enum Path {
    Cpu,
    Cuda(Cuda),
    /// The twin that is made of candle's operations.
    Plain,
}

impl Path {
    pub(crate) fn of(device: &Device, dtype: DType) -> Result<Self> {
        if dtype == DType::F64 || is_on_plain_path() {
            return Ok(Self::Plain);
        }
        if device.is_cpu() {
            return Ok(Self::Cpu);
        }
        Ok(Cuda::of(device)?.map_or(Self::Plain, Self::Cuda))
    }
}
