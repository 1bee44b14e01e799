//! A small causal transformer, fitted to the data so that a step costs the same on any shards.

use anyhow::Result;
use candle_core::{Device, Module, Tensor};
use candle_nn::VarBuilder;
use ndarray::Array2;
use tallow_loader::{Rng, to_tensor};
use tallow_ops::{Attention, Embedding, Linear, cross_entropy};

use super::{Opened, Rows, View};
use crate::layers::{Block, embedding, linear, normalise};
use crate::training::{Data, Loss, Task};

const WIDTH: usize = 64;
const HEADS: usize = 2;
const LAYERS: usize = 2;
const MOST_ROWS: usize = 16;
const MOST_CONTEXT: usize = 48;
/// With fewer classes, a uniform guess on random tokens would already be the best one.
const FEWEST_CLASSES: u64 = 64;
const MOST_CLASSES: u64 = 512;

pub(crate) struct NextToken<D> {
    data: Data<D>,
    vocab_size: u64,
    classes: usize,
    context: usize,
}

struct Excerpt {
    inputs: Array2<u32>,
    labels: Array2<u32>,
    mask: Array2<u8>,
}

impl<D: Rows> NextToken<D> {
    pub(crate) fn new(Opened { data, vocab_size, .. }: Opened<D>) -> Self {
        let classes = vocab_size.clamp(FEWEST_CLASSES, MOST_CLASSES) as usize;
        let context = data.train.dataset().seq_len().min(MOST_CONTEXT);
        Self { data, vocab_size, classes, context }
    }

    /// From each of the first rows, a stretch of its real tokens, placed by the record's number.
    fn excerpt(&self, batch: &View<'_>) -> Excerpt {
        let shape = (batch.inputs.nrows().min(MOST_ROWS), batch.inputs.ncols().min(self.context));
        let start_of = |row: usize| {
            let last_real = batch.mask.map(|mask| mask.row(row).iter().rposition(|&m| m == 1));
            let real =
                last_real.map_or(batch.inputs.ncols(), |last| last.map_or(0, |last| last + 1));
            Rng::new(&[batch.numbers[row]]).below(real.saturating_sub(shape.1) + 1)
        };
        let starts: Vec<_> = (0..shape.0).map(start_of).collect();
        let classes = |ids: &Array2<u32>| {
            Array2::from_shape_fn(shape, |(row, at)| {
                ids[(row, starts[row] + at)] % self.classes as u32
            })
        };
        let mask = Array2::from_shape_fn(shape, |(row, at)| {
            batch.mask.map_or(1, |mask| mask[(row, starts[row] + at)])
        });
        Excerpt { inputs: classes(batch.inputs), labels: classes(batch.labels), mask }
    }
}

impl<D: Rows> Task for NextToken<D> {
    type Data = D;
    type Model = Transformer;

    const UNIT: &str = "tokens";
    const LEARNING_RATE: f64 = 3e-3;

    fn data(&self) -> &Data<D> {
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

    fn loss(&self, model: &Transformer, batch: &D::Batch, device: &Device) -> Result<Loss> {
        let Excerpt { inputs, labels, mask } = self.excerpt(&D::view(batch));
        let units = mask.iter().map(|&counts| u64::from(counts)).sum();
        let logits = model.forward(&to_tensor(&inputs, device)?)?;
        let mask = to_tensor(&mask, device)?;
        Ok(Loss { mean: cross_entropy(&logits, &to_tensor(&labels, device)?, Some(&mask))?, units })
    }
}

pub(crate) struct Transformer {
    tokens: Embedding,
    positions: Embedding,
    blocks: Vec<Block>,
    head: Linear,
}

impl Transformer {
    fn new(classes: usize, context: usize, builder: VarBuilder<'_>) -> candle_core::Result<Self> {
        let attention = Attention::new(HEADS).causal();
        let block =
            |layer| Block::new(WIDTH, attention.clone(), builder.pp(format!("block{layer}")));
        Ok(Self {
            tokens: embedding(classes, WIDTH, builder.pp("tokens"))?,
            positions: embedding(context, WIDTH, builder.pp("positions"))?,
            blocks: (0..LAYERS).map(block).collect::<Result<_, _>>()?,
            head: linear(WIDTH, classes, builder.pp("head"))?,
        })
    }
}

impl Module for Transformer {
    fn forward(&self, ids: &Tensor) -> candle_core::Result<Tensor> {
        let positions = self.positions.weight().narrow(0, 0, ids.dim(1)?)?;
        let mut x = self.tokens.forward(ids)?.broadcast_add(&positions)?;
        for block in &self.blocks {
            x = block.forward(&x)?;
        }
        normalise(&x)?.apply(&self.head)
    }
}

#[cfg(test)]
mod tests {
    use candle_core::DType;

    use super::*;

    #[test]
    fn the_model_sees_the_past_and_not_the_future() {
        let builder = tallow_train::Parameters::new(0).builder(DType::F32, &Device::Cpu);
        let model = Transformer::new(8, 3, builder).unwrap();
        let ids = Tensor::new(&[[1u32, 2, 3], [1, 7, 3]], &Device::Cpu).unwrap();
        let logits = model.forward(&ids).unwrap().to_vec3::<f32>().unwrap();
        let apart = |at: usize| {
            logits[0][at].iter().zip(&logits[1][at]).map(|(a, b)| (a - b).abs()).sum::<f32>()
        };
        assert!(apart(0) < 1e-5 && apart(2) > 1e-3);
    }
}
