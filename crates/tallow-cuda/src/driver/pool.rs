//! The driver's pool of memory, from which every tensor comes.

use candle_core::cuda::WrapErr;
use candle_core::cuda::cudarc::driver::result::{device, mem_pool};
use candle_core::cuda::cudarc::driver::sys::{CUmemPool_attribute, CUmemoryPool};
use candle_core::{Context, CudaDevice, Result};

/// `None` on a card that has no pools, where each tensor comes straight from the driver.
fn pool_of(cuda: &CudaDevice) -> Result<Option<CUmemoryPool>> {
    let stream = cuda.cuda_stream();
    let context = stream.context();
    if !context.has_async_alloc() {
        return Ok(None);
    }
    context.bind_to_thread().w()?;
    // SAFETY: the handle is that of a live context's device.
    Ok(Some(unsafe { device::get_mem_pool(context.cu_device()) }.w()?))
}

/// By default the pool releases all free memory whenever the host waits for the device, and the
/// next step has to map it again.
pub(super) fn keep_freed_memory(cuda: &CudaDevice) -> Result<()> {
    let Some(pool) = pool_of(cuda)? else { return Ok(()) };
    let attribute = CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
    let mut threshold = u64::MAX;
    // SAFETY: the pool is the device's, and this attribute is a `u64`.
    unsafe { mem_pool::set_attribute(pool, attribute, (&raw mut threshold).cast()) }.w()
}

pub(super) fn release(cuda: &CudaDevice) -> Result<()> {
    // Memory counts as free only once the stream has got to where it was freed.
    cuda.cuda_stream().synchronize().w()?;
    let Some(pool) = pool_of(cuda)? else { return Ok(()) };
    // SAFETY: the pool is the device's, and trimming leaves what is in use.
    unsafe { mem_pool::trim_to(pool, 0) }.w()
}

pub(super) fn peak_bytes(cuda: &CudaDevice) -> Result<u64> {
    let pool = pool_of(cuda)?.context("this GPU has no memory pool that counts its use")?;
    let attribute = CUmemPool_attribute::CU_MEMPOOL_ATTR_USED_MEM_HIGH;
    let mut bytes = 0u64;
    // SAFETY: the pool is the device's, and this attribute is a `u64`.
    unsafe { mem_pool::get_attribute(pool, attribute, (&raw mut bytes).cast()) }.w()?;
    Ok(bytes)
}
