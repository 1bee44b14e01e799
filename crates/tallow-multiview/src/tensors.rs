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
}

impl SceneBatch {
    /// Copies each array once, to the device. Pixels cross as bytes and become floats there.
    pub fn to_device(&self, device: &Device) -> Result<SceneTensors> {
        let views = |views: &Views| -> Result<ViewTensors> {
            Ok(ViewTensors {
                images: (to_tensor(&views.images, device)?.to_dtype(DType::F32)? / 255.0)?,
                intrinsics: to_tensor(&views.intrinsics, device)?,
                c2w: to_tensor(&views.c2w, device)?,
                frames: to_tensor(&views.frames, device)?,
            })
        };
        Ok(SceneTensors {
            inputs: views(&self.inputs)?,
            targets: views(&self.targets)?,
            real_rows: self.real_rows,
        })
    }
}
