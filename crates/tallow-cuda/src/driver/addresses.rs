//! Where tensors lie on the device.

use candle_core::cuda::CudaStorageSlice;
use candle_core::cuda::cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut};
use candle_core::{
    CpuStorage, CudaDevice, CudaStorage, InplaceOp1, Layout, Result, Storage, Tensor, bail,
};

/// Evaluates `$body` with `$slice` as the storage's cudarc slice, of whichever type.
macro_rules! with_slice {
    ($storage:expr, $slice:ident => $body:expr) => {
        match $storage {
            CudaStorageSlice::U8($slice) => $body,
            CudaStorageSlice::U32($slice) => $body,
            CudaStorageSlice::I16($slice) => $body,
            CudaStorageSlice::I32($slice) => $body,
            CudaStorageSlice::I64($slice) => $body,
            CudaStorageSlice::BF16($slice) => $body,
            CudaStorageSlice::F16($slice) => $body,
            CudaStorageSlice::F32($slice) => $body,
            CudaStorageSlice::F64($slice) => $body,
            _ => bail!("Tallow's kernels take no floats of fewer than 16 bits"),
        }
    };
}

/// The tensors that one kernel or product uses.
pub(super) struct Uses<'a> {
    device: &'a CudaDevice,
    read: Vec<&'a Tensor>,
    written: Vec<&'a Tensor>,
}

impl<'a> Uses<'a> {
    pub(super) fn new(device: &'a CudaDevice) -> Self {
        Self { device, read: Vec::new(), written: Vec::new() }
    }

    /// Notes that the tensor is read, and gives the address of its first number.
    pub(super) fn read(&mut self, tensor: &'a Tensor) -> Result<u64> {
        self.read.push(tensor);
        address(self.device, tensor)
    }

    /// Notes that the tensor is written, and gives the address of its first number.
    pub(super) fn write(&mut self, tensor: &'a Tensor) -> Result<u64> {
        self.written.push(tensor);
        address(self.device, tensor)
    }

    /// Has `work` queue the kernel or product.
    ///
    /// On a device that candle opened, cudarc orders streams by events. It waits for a tensor's
    /// event, and records a new one, whenever it is asked for the tensor's address. So we ask for
    /// every address both before the work and after it.
    pub(super) fn queue(&self, work: impl FnOnce(&CudaStream) -> Result<()>) -> Result<()> {
        let stream = self.device.cuda_stream();
        if !stream.context().is_managing_stream_synchronization() {
            return work(&stream);
        }
        self.tell_cudarc(&stream)?;
        work(&stream)?;
        self.tell_cudarc(&stream)
    }

    fn tell_cudarc(&self, stream: &CudaStream) -> Result<()> {
        for tensor in &self.read {
            address(self.device, tensor)?;
        }
        for tensor in &self.written {
            tensor.inplace_op1(&AskToWrite(stream))?;
        }
        Ok(())
    }
}

fn address(device: &CudaDevice, tensor: &Tensor) -> Result<u64> {
    let (storage, layout) = tensor.storage_and_layout();
    let storage = match &*storage {
        Storage::Cuda(storage) if storage.device.id() == device.id() => storage,
        _ => bail!("a kernel on {device:?} was given a tensor on {:?}", tensor.device()),
    };
    let stream = device.cuda_stream();
    let start = with_slice!(&storage.slice, slice => slice.device_ptr(&stream).0);
    Ok(start + (layout.start_offset() * tensor.dtype().size_in_bytes()) as u64)
}

struct AskToWrite<'a>(&'a CudaStream);

impl InplaceOp1 for AskToWrite<'_> {
    fn name(&self) -> &'static str {
        "a kernel's output"
    }

    fn cpu_fwd(&self, _: &mut CpuStorage, _: &Layout) -> Result<()> {
        bail!("a kernel's output is not on a GPU")
    }

    fn cuda_fwd(&self, storage: &mut CudaStorage, _: &Layout) -> Result<()> {
        with_slice!(&mut storage.slice, slice => drop(slice.device_ptr_mut(self.0)));
        Ok(())
    }
}
