//! The types and shapes that operations take.

use candle_core::{DType, Result, Tensor, bail};

/// The type that sums and statistics are kept in. Half precision would lose small terms.
pub fn wide_type(dtype: DType) -> DType {
    if dtype == DType::F64 { DType::F64 } else { DType::F32 }
}

pub(crate) fn widen(tensor: &Tensor) -> Result<Tensor> {
    tensor.to_dtype(wide_type(tensor.dtype()))
}

/// The size of the last axis, which an operation works along.
pub(crate) fn width_of(name: &str, tensor: &Tensor) -> Result<usize> {
    match tensor.dims().last() {
        Some(&width) if width > 0 => Ok(width),
        _ => bail!("{name}: the last axis of shape {:?} has nothing in it", tensor.shape()),
    }
}

/// `tensor` as a contiguous matrix with the same last axis.
pub(crate) fn as_rows(tensor: &Tensor) -> Result<Tensor> {
    let width = width_of("a matrix", tensor)?;
    tensor.reshape((tensor.elem_count() / width, width))
}

pub(crate) fn share_storage(one: &Tensor, other: &Tensor) -> bool {
    let address = |tensor: &Tensor| std::ptr::from_ref(&*tensor.storage_and_layout().0);
    address(one) == address(other)
}

pub(crate) fn check_float(name: &str, dtype: DType) -> Result<()> {
    if ![DType::F32, DType::BF16, DType::F16, DType::F64].contains(&dtype) {
        bail!("{name}: takes f32, bf16, f16 or f64, not {}", dtype.as_str());
    }
    Ok(())
}

/// Fails unless the tensors are floats of one type, on one device.
pub(crate) fn check_alike(name: &str, tensors: &[&Tensor]) -> Result<()> {
    let dtype = tensors[0].dtype();
    check_float(name, dtype)?;
    for other in tensors {
        if other.dtype() != dtype {
            bail!("{name}: its tensors are {} and {}", dtype.as_str(), other.dtype().as_str());
        }
        check_same_device(name, tensors[0], other)?;
    }
    Ok(())
}

pub(crate) fn check_same_device(name: &str, one: &Tensor, other: &Tensor) -> Result<()> {
    if !one.device().same_device(other.device()) {
        bail!("{name}: its tensors are on {:?} and {:?}", one.device(), other.device());
    }
    Ok(())
}
