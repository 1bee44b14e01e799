use candle_core::{Device, Result, Tensor, WithDType};
use ndarray::{Array, Dimension};

/// An array on a device, with one copy.
pub fn to_tensor<T: WithDType, D: Dimension>(
    array: &Array<T, D>,
    device: &Device,
) -> Result<Tensor> {
    let standard = array.as_standard_layout();
    Tensor::from_slice(standard.as_slice().unwrap_or_default(), array.shape(), device)
}
