//! A batch of scenes with each pixel's ray, as the small model takes it.

use candle_core::{Result, Tensor};
use ndarray::Array5;
use tallow_loader::{ToDevice, Upload};
use tallow_multiview::{SceneBatch, Views};

#[derive(PartialEq)]
pub(super) struct WithRays {
    pub(super) batch: SceneBatch,
    input_rays: Array5<f32>,
    /// `None` where the frames are fixed and have no target.
    target_rays: Option<Array5<f32>>,
}

/// Each is (B, V, channels, height, width), in `f32`.
#[derive(Clone)]
pub(super) struct RayViews {
    pub(super) images: Tensor,
    pub(super) rays: Tensor,
}

pub(super) struct RayTensors {
    pub(super) inputs: RayViews,
    /// The inputs again, in a batch that has no target.
    pub(super) targets: RayViews,
}

impl WithRays {
    pub(super) fn of(batch: SceneBatch) -> Self {
        let input_rays = bounded_rays(&batch.inputs);
        let has_targets = !batch.targets.images.is_empty();
        let target_rays = has_targets.then(|| bounded_rays(&batch.targets));
        Self { batch, input_rays, target_rays }
    }
}

/// Squashes the rays, since with one input the poses are not scaled and a target may be any distance away.
fn bounded_rays(views: &Views) -> Array5<f32> {
    views.rays().mapv_into(|x| x.tanh() / 4.0)
}

impl ToDevice for WithRays {
    type Tensors = RayTensors;

    fn upload(&self, upload: &mut Upload) -> Result<RayTensors> {
        let scenes = self.batch.upload(upload)?;
        let inputs =
            RayViews { images: scenes.inputs.images, rays: upload.array(&self.input_rays)? };
        let targets = match &self.target_rays {
            Some(rays) => RayViews { images: scenes.targets.images, rays: upload.array(rays)? },
            None => inputs.clone(),
        };
        Ok(RayTensors { inputs, targets })
    }
}
