//! Ids, labels, positions and segments, of any integer type.

use candle_core::{DType, Device, Result, Tensor, bail};

use crate::index_role::Role;
use crate::path::Path;
use crate::tensors::check_same_device;

/// Indices whose range has been checked.
pub(crate) struct Indices {
    /// Flat, in `u32`, on the operation's device. Each is in range or [`MASKED`](Self::MASKED).
    /// On CUDA a value may also be the mark of a bad index, for which the kernels give NaN.
    pub(crate) values: Tensor,
}

impl Indices {
    pub(crate) const MASKED: u32 = u32::MAX;
    /// Leaves room for [`MASKED`](Self::MASKED), and for the kernels' mark of a bad index.
    const MOST: usize = u32::MAX as usize - 1;

    /// Each of `indices` must be below `count`, unless `mask` is 0 there. `floats` is the operation's
    /// first input.
    ///
    /// CUDA's kernels check them on the device, and the error comes later. Any other path reads them.
    pub(crate) fn new(
        role: Role,
        indices: &Tensor,
        mask: Option<&Tensor>,
        count: usize,
        floats: &Tensor,
    ) -> Result<Self> {
        let (name, noun) = role.operation_and_noun();
        check_integers(name, noun, indices)?;
        for tensor in [indices].into_iter().chain(mask) {
            check_same_device(name, floats, tensor)?;
        }
        if count > Self::MOST {
            bail!("{name}: {noun} can number {} things at most, not {count}", Self::MOST);
        }
        let values = match Path::of(floats.device(), floats.dtype())? {
            _ if indices.elem_count() == 0 => Tensor::zeros(0, DType::U32, floats.device())?,
            Path::Cuda(cuda) => cuda.check_indices(role, indices, mask, count)?,
            _ => check_on_host(role, indices, mask, count)?,
        };
        Ok(Self { values })
    }

    pub(crate) fn len(&self) -> usize {
        self.values.elem_count()
    }

    pub(crate) fn on_host(&self) -> Result<Vec<u32>> {
        self.values.to_vec1()
    }
}

fn check_on_host(
    role: Role,
    indices: &Tensor,
    mask: Option<&Tensor>,
    count: usize,
) -> Result<Tensor> {
    let numbers: Vec<i64> = flat_on_host(indices, DType::I64)?.to_vec1()?;
    let weights: Vec<f64> = match mask {
        Some(mask) => flat_on_host(mask, DType::F64)?.to_vec1()?,
        None => vec![1.0; numbers.len()],
    };
    let mut checked = Vec::with_capacity(numbers.len());
    for (position, (index, weight)) in numbers.into_iter().zip(weights).enumerate() {
        if weight == 0.0 {
            checked.push(Indices::MASKED);
        } else if (0..count as i64).contains(&index) {
            checked.push(index as u32);
        } else {
            bail!("{}", role.out_of_range(count, position, index));
        }
    }
    Tensor::new(checked, indices.device())
}

/// Segment ids as contiguous `i64` of the same shape, so that any two compare.
pub(crate) fn segment_ids(ids: &Tensor, floats: &Tensor) -> Result<Tensor> {
    check_integers("attention", "segment ids", ids)?;
    check_same_device("attention", floats, ids)?;
    let flat = match Path::of(floats.device(), floats.dtype())? {
        _ if ids.elem_count() == 0 => Tensor::zeros(0, DType::I64, ids.device())?,
        _ if ids.dtype() == DType::I64 => ids.clone(),
        Path::Cuda(cuda) => cuda.widen_integers(ids)?,
        _ => flat_on_host(ids, DType::I64)?.to_device(ids.device())?,
    };
    flat.reshape(ids.shape())
}

/// 0, 1, 2 and so on, in `u32`. CUDA's kernels make them on the device, so nothing is uploaded.
pub(crate) fn count_up(length: usize, floats: &Tensor) -> Result<Tensor> {
    match Path::of(floats.device(), floats.dtype())? {
        Path::Cuda(cuda) => cuda.count_up(length),
        _ => Tensor::arange(0, length as u32, floats.device()),
    }
}

/// Copies first and converts on the host, since candle can neither convert nor gather `i16` and
/// `i32` on a GPU.
fn flat_on_host(tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    tensor.detach().to_device(&Device::Cpu)?.flatten_all()?.to_dtype(dtype)
}

fn check_integers(name: &str, noun: &str, tensor: &Tensor) -> Result<()> {
    if !tensor.dtype().is_int() {
        bail!("{name}: {noun} must be integers, not {}", tensor.dtype().as_str());
    }
    Ok(())
}
