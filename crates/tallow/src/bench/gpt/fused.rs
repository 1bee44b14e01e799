//! The model and its step from `tallow-ops` and `tallow-train`.

use candle_core::{Module, Result, Tensor};
use candle_nn::VarBuilder;
use tallow_ops::{Attention, Embedding, Linear, RmsNorm, Rotary, cross_entropy, gelu, recompute};
use tallow_train::{FusedAdamW, Parameters, Schedule};

use super::{LEARNING_RATE, MAX_NORM, NORM_EPS, ROTARY_BASE, Sizes, Step};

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
        let mut x = embed.forward(inputs)?;
        for block in blocks.clone() {
            x = match is_recomputed {
                true => recompute(&x, move |x| block.forward(x))?,
                false => block.forward(&x)?,
            };
        }
        let loss = cross_entropy(&x.apply(&norm)?.apply(&head)?, labels, None)?;
        optimizer.step(&loss.backward()?)?;
        Ok(loss.detach())
    }))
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
}

impl Module for Block {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let qkv = x.apply(&self.before_attention)?.apply(&self.qkv)?;
        let x = (x + self.attention.forward_packed(&qkv)?.apply(&self.merge)?)?;
        &x + gelu(&x.apply(&self.before_mlp)?.apply(&self.widen)?)?.apply(&self.narrow)?
    }
}
