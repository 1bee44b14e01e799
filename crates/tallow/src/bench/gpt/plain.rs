//! The same model and step from those of candle's own operations that have a backward pass.

use candle_core::{D, DType, Device, Module, Result, Tensor};
use candle_nn::loss::cross_entropy;
use candle_nn::rotary_emb::rope_slow;
use candle_nn::{AdamW, Linear, Optimizer, RmsNorm, VarBuilder, linear_no_bias, rms_norm};
use tallow_train::Parameters;

use super::settings::{LEARNING_RATE, MAX_NORM, NORM_EPS, ROTARY_BASE, Sizes, Step};

pub(super) fn step(
    sizes: Sizes,
    parameters: &Parameters,
    builder: VarBuilder<'_>,
) -> anyhow::Result<Step> {
    let Sizes { layers, width, vocab, .. } = sizes;
    let attention = Attention::new(sizes, builder.device())?;
    let block = |layer| Block::new(width, builder.pp("blocks").pp(layer));
    let blocks = (0..layers).map(block).collect::<Result<Vec<_>>>()?;
    let embed = candle_nn::embedding(vocab, width, builder.pp("embed"))?;
    let norm = rms_norm(width, NORM_EPS, builder.pp("norm"))?;
    let head = linear_no_bias(width, vocab, builder.pp("head"))?;
    let mut optimizer = AdamW::new_lr(parameters.vars(), LEARNING_RATE)?;
    let parameters = parameters.clone();

    Ok(Box::new(move |inputs, labels| {
        let mut x = embed.forward(inputs)?;
        for block in &blocks {
            x = block.forward(&x, &attention)?;
        }
        let logits = norm.forward_diff(&x)?.apply(&head)?;
        let loss = cross_entropy(&logits.flatten_to(1)?, &labels.flatten_all()?)?;
        let mut gradients = loss.backward()?;
        parameters.clip_gradients(&mut gradients, MAX_NORM)?;
        optimizer.step(&gradients)?;
        Ok(loss.detach())
    }))
}

struct Block {
    before_attention: RmsNorm,
    qkv: Linear,
    merge: Linear,
    before_mlp: RmsNorm,
    widen: Linear,
    narrow: Linear,
}

impl Block {
    fn new(width: usize, builder: VarBuilder<'_>) -> Result<Self> {
        Ok(Self {
            before_attention: rms_norm(width, NORM_EPS, builder.pp("before_attention"))?,
            qkv: linear_no_bias(width, 3 * width, builder.pp("qkv"))?,
            merge: linear_no_bias(width, width, builder.pp("merge"))?,
            before_mlp: rms_norm(width, NORM_EPS, builder.pp("before_mlp"))?,
            widen: linear_no_bias(width, 4 * width, builder.pp("widen"))?,
            narrow: linear_no_bias(4 * width, width, builder.pp("narrow"))?,
        })
    }

    fn forward(&self, x: &Tensor, attention: &Attention) -> Result<Tensor> {
        let qkv = self.before_attention.forward_diff(x)?.apply(&self.qkv)?;
        let x = (x + attention.forward(&qkv)?.apply(&self.merge)?)?;
        &x + self.before_mlp.forward_diff(&x)?.apply(&self.widen)?.gelu()?.apply(&self.narrow)?
    }
}

struct Attention {
    heads: usize,
    cos: Tensor,
    sin: Tensor,
    /// Added to the scores: 0 for the past and present, hugely negative for the future.
    causal: Tensor,
}

impl Attention {
    fn new(Sizes { width, heads, seq_len, .. }: Sizes, device: &Device) -> Result<Self> {
        let half = width / heads / 2;
        let frequency = |pair| ROTARY_BASE.powf(-(pair as f64) / half as f64) as f32;
        let frequencies = Tensor::from_iter((0..half).map(frequency), device)?;
        let positions = Tensor::arange(0.0, seq_len as f32, device)?;
        let angles = positions.unsqueeze(1)?.broadcast_mul(&frequencies)?;
        let causal = Tensor::tril2(seq_len, DType::F32, device)?.affine(1e9, -1e9)?;
        Ok(Self { heads, cos: angles.cos()?, sin: angles.sin()?, causal })
    }

    fn forward(&self, qkv: &Tensor) -> Result<Tensor> {
        let (batch, length, _) = qkv.dims3()?;
        let qkv = qkv.reshape((batch, length, 3, self.heads, ()))?.permute((2, 0, 3, 1, 4))?;
        let queries = rope_slow(&qkv.get(0)?.contiguous()?, &self.cos, &self.sin)?;
        let keys = rope_slow(&qkv.get(1)?.contiguous()?, &self.cos, &self.sin)?;
        let scale = (queries.dim(D::Minus1)? as f64).sqrt();
        let scores = (queries / scale)?.matmul(&keys.t()?)?.broadcast_add(&self.causal)?;
        let weights = candle_nn::ops::softmax(&scores, D::Minus1)?;
        weights.matmul(&qkv.get(2)?.contiguous()?)?.transpose(1, 2)?.flatten_from(2)
    }
}
