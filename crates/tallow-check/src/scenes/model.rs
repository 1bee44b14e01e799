//! A small transformer over patches: inputs bring pixels and rays, targets only rays.

use anyhow::Result;
use candle_core::{DType, Tensor};
use candle_nn::VarBuilder;
use tallow_loader::Mapped;
use tallow_multiview::{Bucket, SceneDataset};
use tallow_ops::{Attention, Embedding, Linear};

use super::rays::WithRays;
use crate::layers::{Blocks, embedding, linear};
use crate::training::{Batch, Data, Loss, Task};

pub(super) const SIDE: usize = 16;
const PATCH: usize = 4;
const PATCHES: usize = (SIDE / PATCH).pow(2);
const WIDTH: usize = 64;
/// Heads of 32 are the narrowest that take flash attention.
const HEADS: usize = 2;
const MOST_VIEWS: usize = 2;
const STEPS: u64 = 200;

type Scenes = Mapped<SceneDataset, WithRays>;

pub(super) struct NextView {
    data: Data<Scenes>,
    bucket: Bucket,
    steps: u64,
}

impl NextView {
    pub(super) fn new(data: Data<SceneDataset>, bucket: Bucket, affordable_views: u64) -> Self {
        let views_in_a_batch = bucket.batch_size * (bucket.inputs + bucket.targets);
        let steps = (affordable_views / views_in_a_batch as u64).clamp(10, STEPS);
        Self { data: data.map(WithRays::of), bucket, steps }
    }
}

pub(super) struct Model {
    pixels: Linear,
    input_rays: Linear,
    target_rays: Linear,
    positions: Embedding,
    blocks: Blocks,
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
    type Data = Scenes;
    type Model = Model;

    const UNIT: &str = "views";
    const LEARNING_RATE: f64 = 3e-3;

    fn data(&self) -> &Data<Scenes> {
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
            positions: embedding(PATCHES, WIDTH, builder.pp("places"))?,
            blocks: Blocks::new(1, WIDTH, &Attention::new(HEADS), builder.pp("blocks"))?,
            head: linear(WIDTH, 3 * PATCH * PATCH, builder.pp("head"))?,
        })
    }

    fn loss(&self, model: &Model, batch: &Batch<Self>) -> Result<Loss> {
        let dtype = model.head.weight().dtype();
        let embed = |views: &Tensor, layer: &Linear| patches(views)?.to_dtype(dtype)?.apply(layer);
        let pixels = embed(&(&batch.inputs.images - 0.5)?, &model.pixels)?;
        let seen = (pixels + embed(&batch.inputs.rays, &model.input_rays)?)?;
        let asked = embed(&batch.targets.rays, &model.target_rays)?;
        let tokens = Tensor::cat(&[&seen, &asked], 1)?.broadcast_add(model.positions.weight())?;
        let hidden = tokens.flatten(1, 2)?.apply(&model.blocks)?.reshape(tokens.shape())?;
        let hidden = hidden.narrow(1, seen.dim(1)?, asked.dim(1)?)?.contiguous()?;
        // The prediction starts out close to mid-grey, so any fall in the loss comes from learning.
        let predicted = hidden.apply(&model.head)?.to_dtype(DType::F32)?.affine(0.1, 0.5)?;
        let views = self.bucket.inputs + self.bucket.targets;
        let target = patches(&batch.targets.images)?;
        Loss::squared_error(&predicted, &target, batch.host.batch.real_rows, views)
    }
}
