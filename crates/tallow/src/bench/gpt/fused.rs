//! The model and its step from `tallow-ops` and `tallow-train`.

use candle_core::{Module, Result, Tensor};
use candle_nn::VarBuilder;
use tallow_ops::{Attention, Embedding, Linear, RmsNorm, Rotary, backward, gelu, recompute};
use tallow_train::{FusedAdamW, Parameters, Schedule};

use super::settings::{LEARNING_RATE, MAX_NORM, NORM_EPS, ROTARY_BASE, Sizes, Step};

pub(super) fn step(
    Sizes { layers, width, heads, seq_len, vocab }: Sizes,
    is_recomputed: bool,
    parameters: &Parameters,
    builder: VarBuilder<'_>,
) -> anyhow::Result<Step> {
    tallow_ops::keep_freed_memory();
    let rotary = Rotary::new(width / heads, seq_len, ROTARY_BASE, builder.device())?;
    let attention = Attention::new(heads).causal().with_rotary(rotary);
    let block = |layer| Block::new(width, attention.clone(), builder.pp("blocks").pp(layer));
    let blocks = (0..layers).map(block).collect::<Result<Vec<_>>>()?;
    let embed = Embedding::new(vocab, width, builder.pp("embed"))?;
    let norm = RmsNorm::new(width, NORM_EPS, builder.pp("norm"))?;
    let head = Linear::without_bias(width, vocab, builder.pp("head"))?;
    let schedule = Schedule::constant(LEARNING_RATE);
    let mut optimizer = FusedAdamW::new(parameters, schedule)?.with_max_norm(MAX_NORM);

    Ok(Box::new(move |inputs, labels| {
        let mut stream = Stream { x: embed.forward(inputs)?, branch: None };
        for block in blocks.clone() {
            stream =
                if is_recomputed { block.recomputed(stream)? } else { block.forward(stream)? };
        }
        let (_, normalised) = stream.normalised_by(&norm)?;
        let loss = head.cross_entropy(&normalised, labels, None)?;
        optimizer.step(&backward(&loss)?)?;
        Ok(loss.detach())
    }))
}

/// The residual stream. The last branch is added to it by the next norm, in the same pass.
struct Stream {
    x: Tensor,
    branch: Option<Tensor>,
}

impl Stream {
    /// The stream with its branch added, and the norm of that.
    fn normalised_by(self, norm: &RmsNorm) -> Result<(Tensor, Tensor)> {
        match &self.branch {
            Some(branch) => norm.forward_sum(&self.x, branch),
            None => Ok((self.x.clone(), norm.forward(&self.x)?)),
        }
    }

    fn summed(self) -> Result<Tensor> {
        match self.branch {
            Some(branch) => self.x + branch,
            None => Ok(self.x),
        }
    }
}

#[derive(Clone)]
struct Block {
    before_attention: RmsNorm,
    qkv: Linear,
    attention: Attention,
    merge: Linear,
    before_mlp: RmsNorm,
    widen: Linear,
    narrow: Linear,
}

impl Block {
    fn new(width: usize, attention: Attention, builder: VarBuilder<'_>) -> Result<Self> {
        Ok(Self {
            before_attention: RmsNorm::new(width, NORM_EPS, builder.pp("before_attention"))?,
            qkv: Linear::without_bias(width, 3 * width, builder.pp("qkv"))?,
            attention,
            merge: Linear::without_bias(width, width, builder.pp("merge"))?,
            before_mlp: RmsNorm::new(width, NORM_EPS, builder.pp("before_mlp"))?,
            widen: Linear::without_bias(width, 4 * width, builder.pp("widen"))?,
            narrow: Linear::without_bias(4 * width, width, builder.pp("narrow"))?,
        })
    }

    fn forward(&self, stream: Stream) -> Result<Stream> {
        let (x, normalised) = stream.normalised_by(&self.before_attention)?;
        let attended = self.attention.forward_packed(&normalised.apply(&self.qkv)?)?;
        let (x, normalised) = self.before_mlp.forward_sum(&x, &attended.apply(&self.merge)?)?;
        let branch = gelu(&normalised.apply(&self.widen)?)?.apply(&self.narrow)?;
        Ok(Stream { x, branch: Some(branch) })
    }

    /// A recomputed block takes and gives one tensor.
    fn recomputed(self, stream: Stream) -> Result<Stream> {
        let whole = move |x: &Tensor| self.forward(Stream { x: x.clone(), branch: None })?.summed();
        Ok(Stream { x: recompute(&stream.summed()?, whole)?, branch: None })
    }
}
