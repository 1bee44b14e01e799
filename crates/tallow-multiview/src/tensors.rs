use candle_core::{DType, Device, Result, Tensor};
use tallow_loader::to_tensor;

use crate::{SceneBatch, Views};

/// A [`SceneBatch`] on a device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SceneTensors {
    /// The views that the model sees.
    pub inputs: ViewTensors,
    /// The views that it should predict.
    pub targets: ViewTensors,
    /// How many of the first rows are real. Any others are filler.
    pub real_rows: usize,
}

/// [`Views`] on a device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ViewTensors {
    /// `f32` from 0 to 1: (B, V, 3, height, width).
    pub images: Tensor,
    /// `f32`: (B, V, 4).
    pub intrinsics: Tensor,
    /// `f32`: (B, V, 4, 4).
    pub c2w: Tensor,
    /// `u32`: (B, V).
    pub frames: Tensor,
    /// `f32`: (B, V, height, width).
    pub depth: Option<Tensor>,
    /// `u8`: (B, V, height, width).
    pub masks: Option<Tensor>,
}

impl SceneBatch {
    /// Copies each array once, to the device. Pixels cross as bytes and become floats there.
    pub fn to_device(&self, device: &Device) -> Result<SceneTensors> {
        Ok(SceneTensors {
            inputs: self.inputs.to_device(device)?,
            targets: self.targets.to_device(device)?,
            real_rows: self.real_rows,
        })
    }
}

impl Views {
    fn to_device(&self, device: &Device) -> Result<ViewTensors> {
        // A GPU cannot run a kernel on nothing.
        let images = if self.images.is_empty() {
            Tensor::zeros(self.images.shape(), DType::F32, device)?
        } else {
            (to_tensor(&self.images, device)?.to_dtype(DType::F32)? / 255.0)?
        };
        Ok(ViewTensors {
            images,
            intrinsics: to_tensor(&self.intrinsics, device)?,
            c2w: to_tensor(&self.c2w, device)?,
            frames: to_tensor(&self.frames, device)?,
            depth: self.depth.as_ref().map(|depth| to_tensor(depth, device)).transpose()?,
            masks: self.masks.as_ref().map(|masks| to_tensor(masks, device)).transpose()?,
        })
    }
}
