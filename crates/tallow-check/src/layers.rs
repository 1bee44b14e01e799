//! Transformer layers from plain operations: candle's fused ones have no backward pass.

use candle_core::{D, Module, Result, Tensor};
use candle_nn::{Embedding, Init, Linear, VarBuilder};

/// Small weights, so that a model starts out close to a uniform guess.
const SMALL: Init = Init::Randn { mean: 0.0, stdev: 0.05 };

pub(crate) fn linear(inputs: usize, outputs: usize, builder: VarBuilder<'_>) -> Result<Linear> {
    Ok(Linear::new(builder.get_with_hints((outputs, inputs), "weight", SMALL)?, None))
}

pub(crate) fn embedding(count: usize, width: usize, builder: VarBuilder<'_>) -> Result<Embedding> {
    Ok(Embedding::new(builder.get_with_hints((count, width), "weight", SMALL)?, width))
}

pub(crate) fn normalise(x: &Tensor) -> Result<Tensor> {
    x.broadcast_div(&(x.sqr()?.mean_keepdim(D::Minus1)? + 1e-5)?.sqrt()?)
}

/// Attention and a feed-forward layer, each normalised first and added to its input. The activation
/// is smooth, so that rounding on another device cannot make a gradient jump.
pub(crate) struct Block {
    heads: usize,
    query: Linear,
    key: Linear,
    value: Linear,
    merge: Linear,
    widen: Linear,
    narrow: Linear,
}

impl Block {
    pub(crate) fn new(width: usize, heads: usize, builder: VarBuilder<'_>) -> Result<Self> {
        let square = |name| linear(width, width, builder.pp(name));
        Ok(Self {
            heads,
            query: square("query")?,
            key: square("key")?,
            value: square("value")?,
            merge: square("merge")?,
            widen: linear(width, 2 * width, builder.pp("widen"))?,
            narrow: linear(2 * width, width, builder.pp("narrow"))?,
        })
    }

    /// `x` is (batch, length, width). `bias`, (length, length), is added to the attention scores.
    pub(crate) fn forward(&self, x: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        let normal = normalise(x)?;
        let attended =
            self.attention(&normal, bias)?.matmul(&self.by_head(&self.value, &normal)?)?;
        let x = (x + attended.transpose(1, 2)?.reshape(x.shape())?.apply(&self.merge)?)?;
        &x + normalise(&x)?.apply(&self.widen)?.silu()?.apply(&self.narrow)?
    }

    /// The weights, (batch, heads, length, length), for an input that is normalised.
    pub(crate) fn attention(&self, normal: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        let (queries, keys) =
            (self.by_head(&self.query, normal)?, self.by_head(&self.key, normal)?);
        let scale = (queries.dim(D::Minus1)? as f64).sqrt();
        let scores = (queries / scale)?.matmul(&keys.t()?)?;
        let scores = bias.map_or_else(|| Ok(scores.clone()), |bias| scores.broadcast_add(bias))?;
        let weights = shifted(&scores)?.exp()?;
        weights.broadcast_div(&weights.sum_keepdim(D::Minus1)?)
    }

    fn by_head(&self, layer: &Linear, x: &Tensor) -> Result<Tensor> {
        let (batch, length, _) = x.dims3()?;
        layer.forward(x)?.reshape((batch, length, self.heads, ()))?.transpose(1, 2)?.contiguous()
    }
}

/// The negative log-likelihood of each label; `logits` have one more axis, the last.
pub(crate) fn cross_entropies(logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
    let logits = shifted(logits)?;
    let of_label = logits.gather(&labels.unsqueeze(D::Minus1)?, D::Minus1)?.squeeze(D::Minus1)?;
    logits.exp()?.sum(D::Minus1)?.log()? - of_label
}

/// Scores less their maximum. A softmax does not depend on the shift, so it needs no gradient.
fn shifted(scores: &Tensor) -> Result<Tensor> {
    scores.broadcast_sub(&scores.detach().max_keepdim(D::Minus1)?)
}
