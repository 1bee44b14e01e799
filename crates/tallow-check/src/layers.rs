//! The layers that the suites' models share.

use candle_core::{D, Module, Result, Tensor};
use candle_nn::{Init, VarBuilder};
use tallow_ops::{Attention, Embedding, Linear, RmsNorm, gelu};

/// Small weights, so that a model starts out close to a uniform guess.
const SMALL: Init = Init::Randn { mean: 0.0, stdev: 0.05 };
const NORM_EPS: f64 = 1e-5;

pub(crate) fn linear(inputs: usize, outputs: usize, builder: VarBuilder<'_>) -> Result<Linear> {
    Ok(Linear::from_weights(builder.get_with_hints((outputs, inputs), "weight", SMALL)?, None))
}

pub(crate) fn embedding(count: usize, width: usize, builder: VarBuilder<'_>) -> Result<Embedding> {
    Ok(Embedding::from_weight(builder.get_with_hints((count, width), "weight", SMALL)?))
}

pub(crate) fn norm(width: usize, builder: VarBuilder<'_>) -> Result<RmsNorm> {
    RmsNorm::new(width, NORM_EPS, builder)
}

/// An RMS norm with nothing to learn.
pub(crate) fn normalise(x: &Tensor) -> Result<Tensor> {
    let ones = Tensor::ones(x.dim(D::Minus1)?, x.dtype(), x.device())?;
    RmsNorm::from_weight(ones, NORM_EPS).forward(x)
}

/// Transformer blocks, with a norm before each layer and after the last.
pub(crate) struct Blocks {
    first_norm: RmsNorm,
    blocks: Vec<Block>,
}

impl Blocks {
    pub(crate) fn new(
        count: usize,
        width: usize,
        attention: &Attention,
        builder: VarBuilder<'_>,
    ) -> Result<Self> {
        let mut blocks = Vec::new();
        for number in 0..count {
            blocks.push(Block::new(width, attention.clone(), builder.pp(number))?);
        }
        Ok(Self { first_norm: norm(width, builder.pp("first_norm"))?, blocks })
    }
}

impl Module for Blocks {
    /// `x` is (batch, length, width).
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let mut sum = x.clone();
        let mut normalised = self.first_norm.forward(x)?;
        for block in &self.blocks {
            (sum, normalised) =
                block.after_attention.forward_sum(&sum, &block.attend(&normalised)?)?;
            (sum, normalised) = block.after_mlp.forward_sum(&sum, &block.mlp(&normalised)?)?;
        }
        Ok(normalised)
    }
}

struct Block {
    qkv: Linear,
    attention: Attention,
    merge: Linear,
    after_attention: RmsNorm,
    widen: Linear,
    narrow: Linear,
    after_mlp: RmsNorm,
}

impl Block {
    fn new(width: usize, attention: Attention, builder: VarBuilder<'_>) -> Result<Self> {
        Ok(Self {
            qkv: linear(width, 3 * width, builder.pp("qkv"))?,
            attention,
            merge: linear(width, width, builder.pp("merge"))?,
            after_attention: norm(width, builder.pp("after_attention"))?,
            widen: linear(width, 2 * width, builder.pp("widen"))?,
            narrow: linear(2 * width, width, builder.pp("narrow"))?,
            after_mlp: norm(width, builder.pp("after_mlp"))?,
        })
    }

    fn attend(&self, x: &Tensor) -> Result<Tensor> {
        self.attention.forward_packed(&x.apply(&self.qkv)?)?.apply(&self.merge)
    }

    /// The activation is smooth, so that rounding on another device cannot make a gradient jump.
    fn mlp(&self, x: &Tensor) -> Result<Tensor> {
        gelu(&x.apply(&self.widen)?)?.apply(&self.narrow)
    }
}
