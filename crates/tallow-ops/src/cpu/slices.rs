//! A CPU tensor's numbers as a slice.

use std::cell::Cell;

use candle_core::{
    Context, CpuStorage, Device, InplaceOp1, Layout, Result, Storage, Tensor, WithDType, bail,
};
use half::{bf16, f16};

/// A kernel's numbers as a flat tensor.
pub(super) fn flat<T: WithDType>(values: Vec<T>) -> Result<Tensor> {
    let length = values.len();
    Tensor::from_vec(values, length, &Device::Cpu)
}

/// For tensors of this type. Those that are strided are copied for the call.
pub(super) fn with_slices<'a, N: WithDType, T>(
    tensors: impl IntoIterator<Item = &'a Tensor>,
    read: impl FnOnce(&[&[N]]) -> T,
) -> Result<T> {
    let tensors = tensors.into_iter().map(Tensor::contiguous).collect::<Result<Vec<_>>>()?;
    let locked: Vec<_> = tensors.iter().map(Tensor::storage_and_layout).collect();
    let mut slices = Vec::new();
    for (storage, layout) in &locked {
        let Storage::Cpu(storage) = &**storage else { bail!("a tensor is not on the CPU") };
        slices.push(&storage.as_slice()?[elements(layout)?]);
    }
    Ok(read(&slices))
}

/// For a contiguous `f32` tensor whose storage this thread is not reading.
pub(super) fn with_floats_mut(
    tensor: &Tensor,
    change: impl FnOnce(&mut [f32]) -> Result<()>,
) -> Result<()> {
    with_numbers_mut(tensor, |numbers| match numbers {
        NumbersMut::F32(values) => change(values),
        _ => bail!("a tensor is not f32"),
    })
}

pub(super) enum NumbersMut<'a> {
    F32(&'a mut [f32]),
    BF16(&'a mut [bf16]),
    F16(&'a mut [f16]),
}

/// For a contiguous tensor whose storage this thread is not reading.
pub(super) fn with_numbers_mut(
    tensor: &Tensor,
    change: impl FnOnce(NumbersMut<'_>) -> Result<()>,
) -> Result<()> {
    tensor.inplace_op1(&Change(Cell::new(Some(change))))
}

struct Change<F>(Cell<Option<F>>);

impl<F: FnOnce(NumbersMut<'_>) -> Result<()>> InplaceOp1 for Change<F> {
    fn name(&self) -> &'static str {
        "change"
    }

    fn cpu_fwd(&self, storage: &mut CpuStorage, layout: &Layout) -> Result<()> {
        let range = elements(layout)?;
        let numbers = match storage {
            CpuStorage::F32(values) => NumbersMut::F32(&mut values[range]),
            CpuStorage::BF16(values) => NumbersMut::BF16(&mut values[range]),
            CpuStorage::F16(values) => NumbersMut::F16(&mut values[range]),
            _ => bail!("a tensor is not f32, bf16 or f16"),
        };
        self.0.take().context("a change runs once")?(numbers)
    }
}

fn elements(layout: &Layout) -> Result<std::ops::Range<usize>> {
    let (start, end) = layout.contiguous_offsets().context("a tensor is not contiguous")?;
    Ok(if start == end { 0..0 } else { start..end })
}
