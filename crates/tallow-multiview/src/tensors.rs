use candle_core::{DType, Device, Result, Tensor, WithDType};
use ndarray::{Array, Dimension};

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
                images: (tensor(&views.images, device)?.to_dtype(DType::F32)? / 255.0)?,
                intrinsics: tensor(&views.intrinsics, device)?,
                c2w: tensor(&views.c2w, device)?,
                frames: tensor(&views.frames, device)?,
            })
        };
        Ok(SceneTensors {
            inputs: views(&self.inputs)?,
            targets: views(&self.targets)?,
            real_rows: self.real_rows,
        })
    }
}

fn tensor<T: WithDType, D: Dimension>(array: &Array<T, D>, device: &Device) -> Result<Tensor> {
    Tensor::from_slice(
        array.as_standard_layout().as_slice().unwrap_or_default(),
        array.shape(),
        device,
    )
}
