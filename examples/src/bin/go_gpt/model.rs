//! A small GPT: pre-norm blocks with rotary positions and a SwiGLU layer.

use candle_core::{Module, Result, Tensor};
use candle_nn::{Init, VarBuilder};
use tallow_ops::{Attention, Embedding, Linear, RmsNorm, Rotary, swiglu};
use tallow_tokens::TokenTensors;

const LAYERS: usize = 3;
const WIDTH: usize = 96;
const HEADS: usize = 3;
const HIDDEN: usize = 256;
const MOST_POSITIONS: usize = 8192;
const SMALL: Init = Init::Randn { mean: 0.0, stdev: 0.02 };

pub struct Gpt {
    tokens: Embedding,
    attention: Attention,
    blocks: Vec<Block>,
    norm: RmsNorm,
    head: Linear,
}

impl Gpt {
    pub fn new(vocab_size: usize, builder: VarBuilder<'_>) -> Result<Self> {
        let table = builder.get_with_hints((vocab_size, WIDTH), "tokens.weight", SMALL)?;
        let rotary = Rotary::new(WIDTH / HEADS, MOST_POSITIONS, 10_000.0, builder.device())?;
        let block = |layer| Block::new(builder.pp("blocks").pp(layer));
        Ok(Self {
            tokens: Embedding::from_weight(table),
            attention: Attention::new(HEADS).causal().with_rotary(rotary),
            blocks: (0..LAYERS).map(block).collect::<Result<_>>()?,
            norm: RmsNorm::new(WIDTH, 1e-5, builder.pp("norm"))?,
            head: linear(WIDTH, vocab_size, builder.pp("head"))?,
        })
    }

    /// The mean over the tokens that are neither padding nor filler.
    pub fn loss(&self, batch: &TokenTensors) -> Result<Tensor> {
        let features = self.features(&batch.inputs, batch.segments.as_ref())?;
        self.head.cross_entropy(&features, &batch.labels, batch.mask.as_ref())
    }

    /// From (batch, length) ids to those of each next token.
    pub fn logits(&self, ids: &Tensor) -> Result<Tensor> {
        self.features(ids, None)?.apply(&self.head)
    }

    /// What the output layer takes. With segments, no document sees another.
    fn features(&self, ids: &Tensor, segments: Option<&Tensor>) -> Result<Tensor> {
        let attention = segments.into_iter().fold(self.attention.clone(), Attention::with_segments);
        let mut x = self.tokens.forward(ids)?;
        let mut normal = x.apply(&self.blocks[0].before_attention)?;
        // Each branch is added to `x` by the norm that comes after it, in the same pass.
        for (layer, block) in self.blocks.iter().enumerate() {
            let next = self.blocks.get(layer + 1);
            let next_norm = next.map_or(&self.norm, |next| &next.before_attention);
            (x, normal) = block.before_mlp.forward_sum(&x, &block.attend(&normal, &attention)?)?;
            (x, normal) = next_norm.forward_sum(&x, &block.mlp(&normal)?)?;
        }
        Ok(normal)
    }
}

struct Block {
    before_attention: RmsNorm,
    qkv: Linear,
    merge: Linear,
    before_mlp: RmsNorm,
    gate: Linear,
    up: Linear,
    down: Linear,
}

impl Block {
    fn new(builder: VarBuilder<'_>) -> Result<Self> {
        Ok(Self {
            before_attention: RmsNorm::new(WIDTH, 1e-5, builder.pp("before_attention"))?,
            qkv: linear(WIDTH, 3 * WIDTH, builder.pp("qkv"))?,
            merge: linear(WIDTH, WIDTH, builder.pp("merge"))?,
            before_mlp: RmsNorm::new(WIDTH, 1e-5, builder.pp("before_mlp"))?,
            gate: linear(WIDTH, HIDDEN, builder.pp("gate"))?,
            up: linear(WIDTH, HIDDEN, builder.pp("up"))?,
            down: linear(HIDDEN, WIDTH, builder.pp("down"))?,
        })
    }

    fn attend(&self, normal: &Tensor, attention: &Attention) -> Result<Tensor> {
        attention.forward_packed(&normal.apply(&self.qkv)?)?.apply(&self.merge)
    }

    fn mlp(&self, normal: &Tensor) -> Result<Tensor> {
        swiglu(&normal.apply(&self.gate)?, &normal.apply(&self.up)?)?.apply(&self.down)
    }
}

fn linear(inputs: usize, outputs: usize, builder: VarBuilder<'_>) -> Result<Linear> {
    Ok(Linear::from_weights(builder.get_with_hints((outputs, inputs), "weight", SMALL)?, None))
}
