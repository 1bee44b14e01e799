//! Takes the driver's place where the feature `cuda` is off.

use std::sync::Arc;

use candle_core::{Device, Result};

use crate::Gpu;

pub(crate) fn count() -> Result<usize> {
    Ok(0)
}

/// An error, unless the program has turned on candle's own feature.
pub(crate) fn open(ordinal: usize) -> Result<Device> {
    Device::new_cuda_with_stream(ordinal)
}

pub(crate) fn gpu(_: &Device) -> Result<Option<Arc<dyn Gpu>>> {
    Ok(None)
}
