//! Batches as candle's tensors.

mod batches;
mod upload;

pub use batches::{DeviceBatches, OnDevice};
pub use upload::{ToDevice, Upload, to_tensor};
