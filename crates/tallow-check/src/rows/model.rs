//! A small causal transformer, fitted to the data so that a step costs the same on any shards.

use anyhow::Result;
use candle_core::{Module, Tensor};
use candle_nn::VarBuilder;
use tallow_loader::Mapped;
use tallow_ops::{Attention, Embedding, Linear, Rotary};
use tallow_tokens::TokenRows;

use super::Opened;
use super::excerpt::{Excerpt, MOST_ROWS};
use crate::layers::{Blocks, embedding, linear};
use crate::training::{Batch, Data, Loss, Task};

const WIDTH: usize = 64;
/// Heads of 32 are the narrowest that take flash attention.
const HEADS: usize = 2;
const LAYERS: usize = 2;
const ROTARY_BASE: f64 = 1000.0;
const MOST_CONTEXT: usize = 48;
/// With fewer classes, a uniform guess on random tokens would already be the best one.
const FEWEST_CLASSES: u64 = 64;
const MOST_CLASSES: u64 = 512;

type Excerpts = Mapped<TokenRows, Excerpt>;

pub(crate) struct NextToken {
    data: Data<Excerpts>,
    vocab_size: u64,
    classes: usize,
    context: usize,
}

impl NextToken {
    pub(crate) fn new(Opened { data, vocab_size, .. }: Opened) -> Self {
        let classes = vocab_size.clamp(FEWEST_CLASSES, MOST_CLASSES) as usize;
        let context = data.train.dataset().seq_len().min(MOST_CONTEXT);
        let data = data.map(move |batch| Excerpt::of(batch, context, classes as u32));
        Self { data, vocab_size, classes, context }
    }
}

impl Task for NextToken {
    type Data = Excerpts;
    type Model = Transformer;

    const UNIT: &str = "tokens";
    const LEARNING_RATE: f64 = 3e-3;

    fn data(&self) -> &Data<Excerpts> {
        &self.data
    }

    fn steps(&self) -> u64 {
        150
    }

    fn describe(&self) -> String {
        let Self { context, classes, vocab_size, .. } = *self;
        let rows = self.data.train.config().batch_size.min(MOST_ROWS);
        let folded = if vocab_size > classes as u64 {
            format!("{vocab_size} ids folded into ")
        } else {
            String::new()
        };
        format!(
            "a {LAYERS}-layer transformer on {rows} × {context} tokens of each batch, {folded}{classes} classes"
        )
    }

    fn model(&self, builder: VarBuilder<'_>) -> candle_core::Result<Transformer> {
        Transformer::new(self.classes, self.context, builder)
    }

    fn loss(&self, model: &Transformer, batch: &Batch<Self>) -> Result<Loss> {
        let hidden = model.hidden(&batch.inputs)?;
        let mean = model.head.cross_entropy(&hidden, &batch.labels, Some(&batch.mask))?;
        Ok(Loss { mean, units: batch.host.real_tokens() })
    }
}

pub(crate) struct Transformer {
    tokens: Embedding,
    blocks: Blocks,
    head: Linear,
}

impl Transformer {
    fn new(classes: usize, context: usize, builder: VarBuilder<'_>) -> candle_core::Result<Self> {
        let rotary = Rotary::new(WIDTH / HEADS, context, ROTARY_BASE, builder.device())?;
        let attention = Attention::new(HEADS).causal().with_rotary(rotary);
        Ok(Self {
            tokens: embedding(classes, WIDTH, builder.pp("tokens"))?,
            blocks: Blocks::new(LAYERS, WIDTH, &attention, builder.pp("blocks"))?,
            head: linear(WIDTH, classes, builder.pp("head"))?,
        })
    }

    /// What the head takes.
    fn hidden(&self, ids: &Tensor) -> candle_core::Result<Tensor> {
        self.blocks.forward(&self.tokens.forward(ids)?)
    }
}

#[cfg(test)]
mod tests {
    use candle_core::{DType, Device};

    use super::*;

    #[test]
    fn the_model_sees_the_past_and_not_the_future() {
        let builder = tallow_train::Parameters::new(0).builder(DType::F32, &Device::Cpu);
        let model = Transformer::new(8, 3, builder).unwrap();
        let ids = Tensor::new(&[[1u32, 2, 3], [1, 7, 3]], &Device::Cpu).unwrap();
        let hidden = model.hidden(&ids).unwrap().to_vec3::<f32>().unwrap();
        let apart = |at: usize| {
            hidden[0][at].iter().zip(&hidden[1][at]).map(|(a, b)| (a - b).abs()).sum::<f32>()
        };
        assert!(apart(0) < 1e-5 && apart(2) > 1e-3);
    }
}
