use std::fmt;

use candle_core::{Device, Result, Tensor, WithDType};
use ndarray::{Array, Dimension};
use tallow_cuda::Uploader;

/// An array on a device, with one copy.
pub fn to_tensor<T: WithDType, D: Dimension>(
    array: &Array<T, D>,
    device: &Device,
) -> Result<Tensor> {
    Upload::new(device).array(array)
}

/// A batch that [`Batches::on_device`](crate::Batches::on_device) can copy to a device.
pub trait ToDevice {
    /// What it is there.
    type Tensors: Send + 'static;

    /// Passes each of its arrays through `upload`.
    fn upload(&self, upload: &mut Upload) -> Result<Self::Tensors>;
}

impl<T: WithDType, D: Dimension> ToDevice for Array<T, D> {
    type Tensors = Tensor;

    fn upload(&self, upload: &mut Upload) -> Result<Tensor> {
        upload.array(self)
    }
}

impl<B: ToDevice> ToDevice for Option<B> {
    type Tensors = Option<B::Tensors>;

    fn upload(&self, upload: &mut Upload) -> Result<Self::Tensors> {
        self.as_ref().map(|part| part.upload(upload)).transpose()
    }
}

/// Copies arrays to one device.
pub struct Upload {
    device: Device,
    pinned: Option<Box<dyn Uploader>>,
}

impl Upload {
    /// Plain copies, in the order of the device's own work.
    pub fn new(device: &Device) -> Self {
        Self { device: device.clone(), pinned: None }
    }

    /// Copies that overlap the device's work, where the build and the device allow it.
    pub(super) fn overlapping(device: &Device) -> Result<Self> {
        let pinned = tallow_cuda::gpu(device)?.map(|gpu| gpu.uploader()).transpose()?;
        Ok(Self { device: device.clone(), pinned })
    }

    /// Where the arrays go.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// An array on the device.
    pub fn array<T: WithDType, D: Dimension>(&mut self, array: &Array<T, D>) -> Result<Tensor> {
        let standard = array.as_standard_layout();
        let values = standard.as_slice().unwrap_or_default();
        match &mut self.pinned {
            Some(pinned) => pinned.upload(T::cpu_storage_ref(values), array.shape()),
            None => Tensor::from_slice(values, array.shape(), &self.device),
        }
    }

    /// Makes what was uploaded safe to use on another thread, which may have a stream of its own.
    pub(super) fn hand_over(&self) -> Result<()> {
        if self.pinned.is_some() {
            return Ok(());
        }
        self.device.synchronize()
    }
}

impl fmt::Debug for Upload {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Upload").field(&self.device).finish()
    }
}
