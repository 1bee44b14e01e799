//! A small transformer over patches: inputs bring pixels and rays, targets only rays.

use anyhow::Result;
use candle_core::{Device, Tensor};
use candle_nn::VarBuilder;
use tallow_multiview::{Bucket, SceneBatch, SceneDataset, Views};
use tallow_ops::{Attention, Embedding, Linear};

use crate::layers::{Block, embedding, linear, normalise};
use crate::training::{Data, Loss, Task};

pub(super) const SIDE: usize = 16;
const PATCH: usize = 4;
const PATCHES: usize = (SIDE / PATCH).pow(2);
const WIDTH: usize = 64;
const MOST_VIEWS: usize = 2;
const STEPS: u64 = 200;

pub(super) struct NextView {
    data: Data<SceneDataset>,
    bucket: Bucket,
    steps: u64,
}

impl NextView {
    pub(super) fn new(data: Data<SceneDataset>, bucket: Bucket, affordable_views: u64) -> Self {
        let steps = (affordable_views
            / (bucket.batch_size * (bucket.inputs + bucket.targets)) as u64)
            .clamp(10, STEPS);
        Self { data, bucket, steps }
    }
}

pub(super) struct Model {
    pixels: Linear,
    input_rays: Linear,
    target_rays: Linear,
    places: Embedding,
    block: Block,
    head: Linear,
}

/// The first views of (B, V, C, SIDE, SIDE) as (B, V, PATCHES, C × PATCH²).
fn patches(views: &Tensor) -> candle_core::Result<Tensor> {
    let views = views.narrow(1, 0, views.dim(1)?.min(MOST_VIEWS))?;
    let (batch, count, channels, _, _) = views.dims5()?;
    let cut = views.reshape((batch * count, channels, SIDE / PATCH, PATCH, SIDE / PATCH, PATCH))?;
    cut.permute([0, 2, 4, 1, 3, 5])?.reshape((batch, count, PATCHES, channels * PATCH * PATCH))
}

impl Task for NextView {
    type Data = SceneDataset;
    type Model = Model;

    const UNIT: &str = "views";
    const LEARNING_RATE: f64 = 3e-3;

    fn data(&self) -> &Data<SceneDataset> {
        &self.data
    }

    fn steps(&self) -> u64 {
        self.steps
    }

    fn describe(&self) -> String {
        format!("a transformer over patches, on the fitted bucket {}", self.bucket)
    }

    fn model(&self, builder: VarBuilder<'_>) -> candle_core::Result<Model> {
        let from_patch =
            |channels: usize, name| linear(channels * PATCH * PATCH, WIDTH, builder.pp(name));
        Ok(Model {
            pixels: from_patch(3, "pixels")?,
            input_rays: from_patch(6, "input_rays")?,
            target_rays: from_patch(6, "target_rays")?,
            places: embedding(PATCHES, WIDTH, builder.pp("places"))?,
            block: Block::new(WIDTH, Attention::new(4), builder.pp("block"))?,
            head: linear(WIDTH, 3 * PATCH * PATCH, builder.pp("head"))?,
        })
    }

    fn loss(&self, model: &Model, batch: &SceneBatch, device: &Device) -> Result<Loss> {
        let tensors = batch.to_device(device)?;
        // Where the frames are fixed and have no target, it predicts its inputs.
        let (targets, target_images) = match self.bucket.targets {
            0 => (&batch.inputs, tensors.inputs.images.clone()),
            _ => (&batch.targets, tensors.targets.images),
        };
        // Bounded, since with one input nothing scales a target's distance.
        let rays = |views: &Views| {
            let rays = views.rays();
            patches(
                &Tensor::from_iter(rays.iter().map(|x| x.tanh() / 4.0), device)?
                    .reshape(rays.shape())?,
            )
        };
        let seen = (patches(&(tensors.inputs.images - 0.5)?)?.apply(&model.pixels)?
            + rays(&batch.inputs)?.apply(&model.input_rays)?)?;
        let asked = rays(targets)?.apply(&model.target_rays)?;
        let tokens = Tensor::cat(&[&seen, &asked], 1)?.broadcast_add(model.places.weight())?;
        let hidden = tokens.flatten(1, 2)?.apply(&model.block)?.reshape(tokens.shape())?;
        let hidden = hidden.narrow(1, seen.dim(1)?, asked.dim(1)?)?.contiguous()?;
        // It starts out close to mid-grey, so that what the loss loses has been learned.
        let predicted = normalise(&hidden)?.apply(&model.head)?.affine(0.1, 0.5)?;
        let errors = (predicted - patches(&target_images)?)?.sqr()?;
        Loss::over_real_rows(&errors, batch.real_rows, self.bucket.inputs + self.bucket.targets)
    }
}
