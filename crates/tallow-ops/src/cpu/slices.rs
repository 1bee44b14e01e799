//! A CPU tensor's numbers as a slice.

use std::cell::Cell;

use candle_core::{Context, CpuStorage, DType, InplaceOp1, Layout, Result, Storage, Tensor, bail};

/// Those that are strided or of another type are copied for the call.
pub(crate) fn with_floats<'a, T>(
    tensors: impl IntoIterator<Item = &'a Tensor>,
    read: impl FnOnce(&[&[f32]]) -> T,
) -> Result<T> {
    let plain = |tensor: &Tensor| tensor.detach().to_dtype(DType::F32)?.contiguous();
    let tensors = tensors.into_iter().map(plain).collect::<Result<Vec<_>>>()?;
    let locked: Vec<_> = tensors.iter().map(Tensor::storage_and_layout).collect();
    let mut slices = Vec::new();
    for (storage, layout) in &locked {
        let Storage::Cpu(storage) = &**storage else { bail!("a tensor is not on the CPU") };
        slices.push(&storage.as_slice()?[elements(layout)?]);
    }
    Ok(read(&slices))
}

/// For a contiguous `f32` tensor whose storage this thread is not reading.
pub(crate) fn with_floats_mut(
    tensor: &Tensor,
    change: impl FnOnce(&mut [f32]) -> Result<()>,
) -> Result<()> {
    tensor.inplace_op1(&Change(Cell::new(Some(change))))
}

struct Change<F>(Cell<Option<F>>);

impl<F: FnOnce(&mut [f32]) -> Result<()>> InplaceOp1 for Change<F> {
    fn name(&self) -> &'static str {
        "change"
    }

    fn cpu_fwd(&self, storage: &mut CpuStorage, layout: &Layout) -> Result<()> {
        let CpuStorage::F32(values) = storage else { bail!("a tensor is not f32") };
        self.0.take().context("a change runs once")?(&mut values[elements(layout)?])
    }
}

fn elements(layout: &Layout) -> Result<std::ops::Range<usize>> {
    let (start, end) = layout.contiguous_offsets().context("a tensor is not contiguous")?;
    Ok(if start == end { 0..0 } else { start..end })
}
