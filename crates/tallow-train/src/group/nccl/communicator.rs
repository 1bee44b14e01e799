//! NCCL's communicator, which one thread sums on and another may abort. cudarc's own can do only
//! the first.
#![allow(unsafe_code, reason = "NCCL's interface is C's")]

use std::ffi::c_char;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};

use candle_core::cuda::WrapErr;
use candle_core::cuda::cudarc::driver::{
    self, CudaSlice, CudaStream, CudaView, DevicePtr, DevicePtrMut,
};
use candle_core::cuda::cudarc::nccl::result::{self, NcclError};
use candle_core::cuda::cudarc::nccl::{NcclType, sys};
use candle_core::{Error, Result, bail};
use tallow_loader::Shard;

use crate::group::watchdog::Sums;

/// What the ranks of one communicator know each other by.
pub(super) type Id = [u8; 128];

pub(super) fn new_id() -> Result<Id> {
    Ok(result::get_uniqueid().map_err(failed)?.internal.map(|byte| byte.to_ne_bytes()[0]))
}

/// Dropping it frees nothing: an abort while a sum is under way could end that sum on the other
/// ranks, with wrong numbers.
pub(super) struct Communicator {
    /// Null once it is aborted.
    handle: AtomicPtr<sys::ncclComm>,
    stream: Arc<CudaStream>,
    /// The bits of an `f32`: 1, or NaN once the sums are spoilt. It is in pinned memory, so a copy
    /// to the GPU takes the value that it has when the stream gets there.
    soundness: &'static AtomicU32,
}

impl Communicator {
    /// Waits for all ranks.
    pub(super) fn join(stream: Arc<CudaStream>, shard: Shard, id: Id) -> Result<Self> {
        stream.context().bind_to_thread().w()?;
        // SAFETY: pinned memory is aligned to a page. It is written before it is read, and never freed.
        let soundness = unsafe {
            let word = driver::result::malloc_host(size_of::<u32>(), 0).w()?.cast::<u32>();
            word.write(1f32.to_bits());
            AtomicU32::from_ptr(word)
        };
        let id = sys::ncclUniqueId { internal: id.map(|byte| c_char::from_ne_bytes([byte])) };
        let ranks = shard.world_size() as i32;
        let mut handle = std::ptr::null_mut();
        // SAFETY: `handle` is a place for one pointer.
        unsafe { result::comm_init_rank(&mut handle, ranks, id, shard.rank() as i32) }
            .map_err(failed)?;
        Ok(Self { handle: AtomicPtr::new(handle), stream, soundness })
    }

    /// Queues the sum. The watchdog must have been asked just before.
    pub(super) fn sum<T: NcclType>(
        &self,
        terms: &CudaView<'_, T>,
        sums: &mut CudaSlice<T>,
    ) -> Result<()> {
        let count = terms.len().min(sums.len());
        let (from, _reading) = terms.device_ptr(&self.stream);
        let (to, _writing) = sums.device_ptr_mut(&self.stream);
        let handle = self.handle.load(Ordering::SeqCst);
        if handle.is_null() {
            bail!("NCCL's communicator is aborted");
        }
        let stream = self.stream.cu_stream().cast();
        let dtype = T::as_nccl_type();
        let operation = sys::ncclRedOp_t::ncclSum;
        // SAFETY: both hold `count` numbers, and are freed only behind the sum, in this stream. The
        // watchdog refuses new sums from a second before it aborts, so an abort can meet only a
        // call that is blocked within NCCL, which is what it is there to end.
        unsafe { result::all_reduce(from as _, to as _, count, dtype, operation, handle, stream) }
            .map_err(failed)?;
        Ok(())
    }

    /// Queues a copy that gives 1, or NaN if a sum that is queued before it has been given up on.
    pub(super) fn soundness(&self) -> Result<CudaSlice<f32>> {
        let mut factor = self.stream.alloc_zeros::<f32>(1).w()?;
        let (to, writing) = factor.device_ptr_mut(&self.stream);
        let from = std::slice::from_ref(self.soundness);
        // SAFETY: both hold four bytes, and the pinned ones are never freed.
        unsafe { driver::result::memcpy_htod_async(to, from, self.stream.cu_stream()) }.w()?;
        drop(writing);
        Ok(factor)
    }
}

impl Sums for Communicator {
    fn spoil(&self) {
        self.soundness.store(f32::NAN.to_bits(), Ordering::SeqCst);
    }

    fn abort(&self) {
        let handle = self.handle.swap(std::ptr::null_mut(), Ordering::SeqCst);
        if handle.is_null() {
            return;
        }
        // A GPU that has failed refuses this, and NCCL must still be told.
        let _ = self.stream.context().bind_to_thread();
        // SAFETY: the handle is NCCL's, and the swap hands it out only once.
        if let Err(error) = unsafe { result::comm_abort(handle) } {
            log::warn!("{}", failed(error));
        }
    }
}

fn failed(NcclError(status): NcclError) -> Error {
    Error::Msg(format!("NCCL failed with {status:?}; NCCL_DEBUG=WARN makes it say why"))
}
