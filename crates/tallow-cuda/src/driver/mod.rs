//! [`Gpu`] on cudarc, as candle has built it.
#![allow(unsafe_code, reason = "the driver's interface is C's")]

mod addresses;
mod kernels;
mod mailbox;
mod pinned;
mod pool;
mod product;

use std::sync::{Arc, Mutex, PoisonError};

use candle_core::cuda::WrapErr;
use candle_core::cuda::cudarc::driver::sys::CUresult;
use candle_core::cuda::cudarc::driver::{CudaContext, DriverError};
use candle_core::{CudaDevice, Device, Result};

use crate::{Gpu, Kernel, Launch, Mailbox, Product, Uploader};

static OPEN: Mutex<Vec<Arc<Card>>> = Mutex::new(Vec::new());

pub(crate) fn count() -> Result<usize> {
    match CudaContext::device_count() {
        Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE | CUresult::CUDA_ERROR_STUB_LIBRARY)) => {
            Ok(0)
        }
        count => Ok(count.w()? as usize),
    }
}

pub(crate) fn open(ordinal: usize) -> Result<Device> {
    let device = Device::new_cuda_with_stream(ordinal)?;
    let cuda = device.as_cuda_device()?;
    // SAFETY: candle queues all work on the device's one stream. An uploader has another, but waits
    // for each copy before it hands the memory to that one.
    unsafe { cuda.disable_event_tracking() };
    pool::keep_freed_memory(cuda)?;
    Ok(device)
}

pub(crate) fn gpu(device: &Device) -> Result<Option<Arc<dyn Gpu>>> {
    let Device::Cuda(device) = device else { return Ok(None) };
    let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(card) = open.iter().find(|card| card.device.id() == device.id()) {
        return Ok(Some(card.clone()));
    }
    let card = Arc::new(Card::new(device)?);
    open.push(card.clone());
    Ok(Some(card))
}

struct Card {
    device: CudaDevice,
    name: String,
    capability: (u32, u32),
}

impl Card {
    fn new(device: &CudaDevice) -> Result<Self> {
        let stream = device.cuda_stream();
        let (major, minor) = stream.context().compute_capability().w()?;
        Ok(Self {
            device: device.clone(),
            name: stream.context().name().w()?,
            capability: (major as u32, minor as u32),
        })
    }
}

impl Gpu for Card {
    fn name(&self) -> &str {
        &self.name
    }

    fn compute_capability(&self) -> (u32, u32) {
        self.capability
    }

    fn has_memory_pool(&self) -> bool {
        self.device.cuda_stream().context().has_async_alloc()
    }

    fn release_memory(&self) -> Result<()> {
        pool::release(&self.device)
    }

    fn peak_bytes(&self) -> Result<u64> {
        pool::peak_bytes(&self.device)
    }

    fn compile(&self, kernel: &Kernel, capability: (u32, u32)) -> Result<String> {
        kernels::compile(kernel, capability)
    }

    unsafe fn launch(&self, launch: &Launch<'_>) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        unsafe { kernels::launch(&self.device, self.capability, launch) }
    }

    fn multiply(&self, product: &Product<'_>) -> Result<()> {
        product::multiply(&self.device, product)
    }

    fn mailbox(&self) -> Result<Box<dyn Mailbox>> {
        Ok(Box::new(mailbox::Mapped::new(&self.device)?))
    }

    fn uploader(&self) -> Result<Box<dyn Uploader>> {
        Ok(Box::new(pinned::Pinned::new(&self.device)?))
    }
}
