//! Copies to a GPU beside its work: through pinned memory, on a stream of their own.
//!
//! A copy has ended before its tensor exists, so no event is needed to order the two streams. The
//! memory is then handed to the device's own stream. That is needed because some of candle's
//! kernels take their stream from a buffer, so memory that stayed on the copying stream could be
//! freed while they use it.

use std::sync::Arc;

use bytemuck::Pod;
use candle_core::cuda::cudarc::driver::sys::CUevent_flags;
use candle_core::cuda::cudarc::driver::{CudaEvent, CudaStream, DeviceRepr, PinnedHostSlice};
use candle_core::cuda::{CudaDType, WrapErr};
use candle_core::op::BackpropOp;
use candle_core::{CpuStorageRef, CudaDevice, Result, Storage, Tensor, bail};

use crate::Uploader;

/// A larger array goes in several parts.
const BUFFER_BYTES: usize = 8 << 20;

pub(super) struct Pinned {
    device: CudaDevice,
    stream: Arc<CudaStream>,
    /// Its elements are `u64`, so that it is aligned for every type.
    buffer: PinnedHostSlice<u64>,
    /// A thread that waits for this event sleeps, while one that waits for a stream would spin.
    copied: CudaEvent,
}

impl Pinned {
    pub(super) fn new(device: &CudaDevice) -> Result<Self> {
        let context = Arc::clone(device.cuda_stream().context());
        let stream = context.new_stream().w()?;
        let copied = context.new_event(Some(CUevent_flags::CU_EVENT_BLOCKING_SYNC)).w()?;
        let words = BUFFER_BYTES / size_of::<u64>();
        // SAFETY: the memory holds `words` words, and is zeroed before anything can read it.
        let buffer = unsafe {
            let mut buffer = context.alloc_pinned::<u64>(words).w()?;
            buffer.as_mut_ptr().w()?.write_bytes(0, words);
            buffer
        };
        Ok(Self { device: device.clone(), stream, buffer, copied })
    }

    fn storage<T: CudaDType + DeviceRepr + Pod>(&mut self, values: &[T]) -> Result<Storage> {
        // SAFETY: the loop below writes every value.
        let mut on_device = unsafe { self.stream.alloc::<T>(values.len()) }.w()?;
        let buffer: &mut [T] = bytemuck::cast_slice_mut(self.buffer.as_mut_slice().w()?);
        let mut start = 0;
        for part in values.chunks(buffer.len()) {
            let staged = &mut buffer[..part.len()];
            staged.copy_from_slice(part);
            let end = start + part.len();
            self.stream.memcpy_htod(&*staged, &mut on_device.slice_mut(start..end)).w()?;
            // The buffer must not change while the copy reads it.
            self.copied.record(&self.stream).w()?;
            self.copied.synchronize().w()?;
            start = end;
        }
        // SAFETY: the pointer is to that many written values in this context, all work on them has
        // ended, and `leak` gives up their owner.
        let handed_over =
            unsafe { self.device.cuda_stream().upgrade_device_ptr(on_device.leak(), values.len()) };
        Ok(Storage::Cuda(T::wrap_cuda_slice(handed_over, self.device.clone())))
    }
}

impl Uploader for Pinned {
    fn upload(&mut self, values: CpuStorageRef<'_>, shape: &[usize]) -> Result<Tensor> {
        let (storage, count) = match values {
            CpuStorageRef::U8(values) => (self.storage(values)?, values.len()),
            CpuStorageRef::U32(values) => (self.storage(values)?, values.len()),
            CpuStorageRef::I16(values) => (self.storage(values)?, values.len()),
            CpuStorageRef::I32(values) => (self.storage(values)?, values.len()),
            CpuStorageRef::I64(values) => (self.storage(values)?, values.len()),
            CpuStorageRef::BF16(values) => (self.storage(values)?, values.len()),
            CpuStorageRef::F16(values) => (self.storage(values)?, values.len()),
            CpuStorageRef::F32(values) => (self.storage(values)?, values.len()),
            CpuStorageRef::F64(values) => (self.storage(values)?, values.len()),
            _ => bail!("a batch cannot hold floats of fewer than 16 bits"),
        };
        if count != shape.iter().product::<usize>() {
            bail!("{count} values do not have the shape {shape:?}");
        }
        Ok(Tensor::from_storage(storage, shape, BackpropOp::none(), false))
    }
}
