//! The layers that the suites' models share.

use candle_core::{D, Module, Result, Tensor};
use candle_nn::{Init, VarBuilder};
use tallow_ops::{Attention, Embedding, Linear, RmsNorm, silu, softmax};

/// Small weights, so that a model starts out close to a uniform guess.
const SMALL: Init = Init::Randn { mean: 0.0, stdev: 0.05 };

pub(crate) fn linear(inputs: usize, outputs: usize, builder: VarBuilder<'_>) -> Result<Linear> {
    Ok(Linear::from_weights(builder.get_with_hints((outputs, inputs), "weight", SMALL)?, None))
}

pub(crate) fn embedding(count: usize, width: usize, builder: VarBuilder<'_>) -> Result<Embedding> {
    Ok(Embedding::from_weight(builder.get_with_hints((count, width), "weight", SMALL)?))
}

/// An RMS norm with nothing to learn.
pub(crate) fn normalise(x: &Tensor) -> Result<Tensor> {
    let ones = Tensor::ones(x.dim(D::Minus1)?, x.dtype(), x.device())?;
    RmsNorm::from_weight(ones, 1e-5).forward(x)
}

/// Attention and a feed-forward layer, each normalised first and added to its input. The activation
/// is smooth, so that rounding on another device cannot make a gradient jump.
pub(crate) struct Block {
    attention: Attention,
    query: Linear,
    key: Linear,
    value: Linear,
    merge: Linear,
    widen: Linear,
    narrow: Linear,
}

impl Block {
    pub(crate) fn new(width: usize, attention: Attention, builder: VarBuilder<'_>) -> Result<Self> {
        let square = |name| linear(width, width, builder.pp(name));
        Ok(Self {
            attention,
            query: square("query")?,
            key: square("key")?,
            value: square("value")?,
            merge: square("merge")?,
            widen: linear(width, 2 * width, builder.pp("widen"))?,
            narrow: linear(2 * width, width, builder.pp("narrow"))?,
        })
    }

    /// What one head of the whole width attends to, (batch, length, length), in a normalised input.
    pub(crate) fn weights_of_one_head(&self, normal: &Tensor) -> Result<Tensor> {
        let scale = (normal.dim(D::Minus1)? as f64).sqrt();
        let queries = (normal.apply(&self.query)? / scale)?;
        softmax(&queries.matmul(&normal.apply(&self.key)?.t()?)?)
    }
}

impl Module for Block {
    /// `x` is (batch, length, width).
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let normal = normalise(x)?;
        let queries = normal.apply(&self.query)?;
        let keys = normal.apply(&self.key)?;
        let attended = self.attention.forward(&queries, &keys, &normal.apply(&self.value)?)?;
        let x = (x + attended.apply(&self.merge)?)?;
        &x + silu(&normalise(&x)?.apply(&self.widen)?)?.apply(&self.narrow)?
    }
}
