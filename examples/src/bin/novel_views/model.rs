//! A small transformer over patches and their rays, as in LVSM.
//!
//! A token is an input's patch with its rays, or the rays of a target's patch. All attend to each other.

use candle_core::{Result, Tensor};
use candle_nn::{Init, VarBuilder};
use tallow_multiview::SceneTensors;
use tallow_ops::{Attention, LayerNorm, Linear, gelu};

/// The side of a patch, in pixels.
pub const PATCH: usize = 8;
const WIDTH: usize = 128;
const HEADS: usize = 4;
const LAYERS: usize = 3;

pub struct Model {
    of_input: Linear,
    of_target: Linear,
    blocks: Vec<Block>,
    norm: LayerNorm,
    head: Linear,
}

impl Model {
    pub fn new(builder: VarBuilder<'_>) -> Result<Self> {
        let block = |layer| Block::new(builder.pp("blocks").pp(layer));
        Ok(Self {
            of_input: linear(9 * PATCH * PATCH, WIDTH, builder.pp("of_input"))?,
            of_target: linear(6 * PATCH * PATCH, WIDTH, builder.pp("of_target"))?,
            blocks: (0..LAYERS).map(block).collect::<Result<_>>()?,
            norm: LayerNorm::new(WIDTH, 1e-5, builder.pp("norm"))?,
            head: linear(WIDTH, 3 * PATCH * PATCH, builder.pp("head"))?,
        })
    }

    /// The targets' images, from their cameras alone: (B, V, 3, height, width).
    pub fn predict(&self, batch: &SceneTensors) -> Result<Tensor> {
        let colours = batch.inputs.images.affine(2.0, -1.0)?;
        let seen = Tensor::cat(&[colours, batch.inputs.rays()?], 2)?;
        let seen = to_patches(&seen)?.apply(&self.of_input)?;
        let asked = to_patches(&batch.targets.rays()?)?.apply(&self.of_target)?;
        let mut x = Tensor::cat(&[&seen, &asked], 1)?;
        for block in &self.blocks {
            x = block.forward(&x)?;
        }
        let answers = x.narrow(1, seen.dim(1)?, asked.dim(1)?)?;
        let patches = answers.apply(&self.norm)?.apply(&self.head)?.affine(0.5, 0.5)?;
        from_patches(&patches, batch.targets.images.dims5()?)
    }
}

/// From (B, V, channels, height, width) to (B, V × patches, channels × PATCH²).
fn to_patches(views: &Tensor) -> Result<Tensor> {
    let (batch, count, channels, height, width) = views.dims5()?;
    views
        .reshape((batch * count, channels, height / PATCH, PATCH, width / PATCH, PATCH))?
        .permute((0, 2, 4, 1, 3, 5))?
        .reshape((batch, (), channels * PATCH * PATCH))
}

fn from_patches(patches: &Tensor, shape: (usize, usize, usize, usize, usize)) -> Result<Tensor> {
    let (batch, count, channels, height, width) = shape;
    patches
        .reshape((batch * count, height / PATCH, width / PATCH, channels, PATCH, PATCH))?
        .permute((0, 3, 1, 4, 2, 5))?
        .reshape(shape)
}

struct Block {
    before_attention: LayerNorm,
    qkv: Linear,
    merge: Linear,
    before_mlp: LayerNorm,
    widen: Linear,
    narrow: Linear,
}

impl Block {
    fn new(builder: VarBuilder<'_>) -> Result<Self> {
        Ok(Self {
            before_attention: LayerNorm::new(WIDTH, 1e-5, builder.pp("before_attention"))?,
            qkv: linear(WIDTH, 3 * WIDTH, builder.pp("qkv"))?,
            merge: linear(WIDTH, WIDTH, builder.pp("merge"))?,
            before_mlp: LayerNorm::new(WIDTH, 1e-5, builder.pp("before_mlp"))?,
            widen: linear(WIDTH, 2 * WIDTH, builder.pp("widen"))?,
            narrow: linear(2 * WIDTH, WIDTH, builder.pp("narrow"))?,
        })
    }

    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let qkv = x.apply(&self.before_attention)?.apply(&self.qkv)?;
        let attended = Attention::new(HEADS).forward_packed(&qkv)?.apply(&self.merge)?;
        let (x, normal) = self.before_mlp.forward_sum(x, &attended)?;
        x + gelu(&normal.apply(&self.widen)?)?.apply(&self.narrow)?
    }
}

/// With PyTorch's first weights. candle's are 2.4 times as large, which slows a short training.
fn linear(inputs: usize, outputs: usize, builder: VarBuilder<'_>) -> Result<Linear> {
    let bound = (inputs as f64).sqrt().recip();
    let init = Init::Uniform { lo: -bound, up: bound };
    let weight = builder.get_with_hints((outputs, inputs), "weight", init)?;
    Ok(Linear::from_weights(weight, Some(builder.get_with_hints(outputs, "bias", init)?)))
}
