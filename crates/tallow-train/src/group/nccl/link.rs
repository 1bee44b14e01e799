//! One GPU's sums: queued on its stream, behind the kernels that make their terms, and watched.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use candle_core::cuda::cudarc::driver::sys::CUresult;
use candle_core::cuda::cudarc::driver::{
    self, CudaEvent, CudaSlice, DeviceRepr, DriverError, ValidAsZeroBits,
};
use candle_core::cuda::cudarc::nccl::NcclType;
use candle_core::cuda::{CudaDType, WrapErr};
use candle_core::op::BackpropOp;
use candle_core::{CudaDevice, DType, Result, Storage, Tensor, bail};
use tallow_loader::Shard;

use super::communicator::{Communicator, Id};
use crate::group::watchdog::{Progress, Sums, Watchdog};

pub(super) struct Link {
    communicator: Arc<Communicator>,
    watchdog: Watchdog,
    device: CudaDevice,
}

impl Link {
    pub(super) fn join(
        device: &CudaDevice,
        shard: Shard,
        id: Id,
        patience: Duration,
    ) -> Result<Self> {
        let communicator = Arc::new(Communicator::join(device.cuda_stream(), shard, id)?);
        let watchdog = Watchdog::start(shard, patience, communicator.clone())?;
        Ok(Self { communicator, watchdog, device: device.clone() })
    }

    pub(super) fn is_on(&self, device: &CudaDevice) -> bool {
        self.device.id() == device.id()
    }

    /// It does not wait. A sum that is later given up on gives NaN throughout, never the wrong
    /// numbers that an abort leaves.
    pub(super) fn sum(&self, values: &Tensor) -> Result<Tensor> {
        let sums = match values.dtype() {
            DType::F64 => self.queue::<f64>(values),
            _ => self.queue::<f32>(values),
        };
        self.verify()?;
        let soundness = self.tensor_of(self.communicator.soundness()?);
        sums?.broadcast_mul(&soundness.to_dtype(values.dtype())?)
    }

    /// Fails if a sum has been given up on.
    pub(super) fn verify(&self) -> Result<()> {
        self.watchdog.verify()
    }

    /// Waits for every sum, and fails if one had to be given up on.
    pub(super) fn synchronize(&self) -> Result<()> {
        self.verify()?;
        let waited = self.device.cuda_stream().synchronize();
        self.verify()?;
        waited.w()
    }

    /// Frees the communicator, once every rank's sums have ended.
    pub(super) fn close(self) {
        self.watchdog.stop();
        self.communicator.abort();
    }

    fn queue<T>(&self, values: &Tensor) -> Result<Tensor>
    where
        T: CudaDType + NcclType + DeviceRepr + ValidAsZeroBits,
    {
        let values = values.contiguous()?;
        let count = values.elem_count();
        let (storage, layout) = values.storage_and_layout();
        let Storage::Cuda(storage) = &*storage else { bail!("NCCL sums only what is on a GPU") };
        let start = layout.start_offset();
        let terms = storage.as_cuda_slice::<T>()?.slice(start..start + count);
        let mut sums = self.device.alloc_zeros::<T>(count)?;

        let stream = self.device.cuda_stream();
        let marks =
            Arc::new(Marks { before: stream.record_event(None).w()?, after: OnceLock::new() });
        let watched = Arc::clone(&marks);
        self.watchdog.watch(move || watched.progress())?;
        let queued = self.communicator.sum(&terms, &mut sums);
        let _ = marks.after.set(stream.record_event(None).w()?);
        queued?;
        Ok(self.tensor_of(sums))
    }

    fn tensor_of<T: CudaDType>(&self, numbers: CudaSlice<T>) -> Tensor {
        let count = numbers.len();
        let storage = Storage::Cuda(T::wrap_cuda_slice(numbers, self.device.clone()));
        Tensor::from_storage(storage, count, BackpropOp::none(), false)
    }
}

/// Events in the stream, on either side of one sum.
struct Marks {
    before: CudaEvent,
    /// Unset while the call that queues the sum has not returned.
    after: OnceLock<CudaEvent>,
}

impl Marks {
    fn progress(&self) -> Result<Progress> {
        if !has_passed(&self.before)? {
            return Ok(Progress::NotReached);
        }
        match self.after.get() {
            Some(after) if has_passed(after)? => Ok(Progress::Ended),
            _ => Ok(Progress::Running),
        }
    }
}

#[allow(unsafe_code, reason = "cudarc's `is_complete` takes a GPU that has failed for a busy one")]
fn has_passed(event: &CudaEvent) -> Result<bool> {
    event.context().bind_to_thread().w()?;
    // SAFETY: the event lives as long as the reference.
    match unsafe { driver::result::event::query(event.cu_event()) } {
        Ok(()) => Ok(true),
        Err(DriverError(CUresult::CUDA_ERROR_NOT_READY)) => Ok(false),
        Err(cause) => Err(cause).w(),
    }
}
