use candle_core::{DType, Device, Result, Tensor};
use tallow_loader::{ToDevice, Upload};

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

impl ViewTensors {
    /// As [`Views::rays`], made on the device: (B, V, 6, height, width).
    pub fn rays(&self) -> Result<Tensor> {
        let (batch, views, _, height, width) = self.images.dims5()?;
        if views == 0 {
            return Tensor::zeros((batch, 0, 6, height, width), DType::F32, self.images.device());
        }
        // Each is (B, V, 3, 1, 1): the camera's three axes, and its position.
        let column = |index| self.c2w.narrow(2, 0, 3)?.narrow(3, index, 1)?.unsqueeze(4);
        let across = self.on_image_plane(0, width)?.reshape((batch, views, 1, 1, width))?;
        let down = self.on_image_plane(1, height)?.reshape((batch, views, 1, height, 1))?;
        let of_columns = column(0)?.broadcast_mul(&across)?;
        let of_rows = column(1)?.broadcast_mul(&down)?.broadcast_add(&column(2)?)?;
        let direction = of_columns.broadcast_add(&of_rows)?;
        let direction = direction.broadcast_div(&direction.sqr()?.sum_keepdim(2)?.sqrt()?)?;

        let origin = column(3)?;
        let product = |of_origin, of_direction| {
            origin.narrow(2, of_origin, 1)?.broadcast_mul(&direction.narrow(2, of_direction, 1)?)
        };
        let mut channels = Vec::new();
        for (first, second) in [(1, 2), (2, 0), (0, 1)] {
            channels.push((product(first, second)? - product(second, first)?)?);
        }
        channels.push(direction);
        Tensor::cat(&channels, 2)
    }

    /// Where the centres of so many pixels lie on the plane z = 1, along x (0) or y (1): (B, V, pixels).
    fn on_image_plane(&self, axis: usize, pixels: usize) -> Result<Tensor> {
        let focal = self.intrinsics.narrow(2, axis, 1)?;
        let centre = self.intrinsics.narrow(2, 2 + axis, 1)?;
        let centres = Tensor::arange(0.5, pixels as f32, self.intrinsics.device())?;
        centres.broadcast_sub(&centre)?.broadcast_div(&focal)
    }
}

impl SceneBatch {
    /// Copies each array once, to the device. Pixels cross as bytes and become floats there.
    pub fn to_device(&self, device: &Device) -> Result<SceneTensors> {
        self.upload(&mut Upload::new(device))
    }
}

impl ToDevice for SceneBatch {
    type Tensors = SceneTensors;

    fn upload(&self, upload: &mut Upload) -> Result<SceneTensors> {
        Ok(SceneTensors {
            inputs: self.inputs.upload(upload)?,
            targets: self.targets.upload(upload)?,
            real_rows: self.real_rows,
        })
    }
}

impl Views {
    fn upload(&self, upload: &mut Upload) -> Result<ViewTensors> {
        // A GPU cannot run a kernel on nothing.
        let images = if self.images.is_empty() {
            Tensor::zeros(self.images.shape(), DType::F32, upload.device())?
        } else {
            (self.images.upload(upload)?.to_dtype(DType::F32)? / 255.0)?
        };
        Ok(ViewTensors {
            images,
            intrinsics: self.intrinsics.upload(upload)?,
            c2w: self.c2w.upload(upload)?,
            frames: self.frames.upload(upload)?,
            depth: self.depth.upload(upload)?,
            masks: self.masks.upload(upload)?,
        })
    }
}
