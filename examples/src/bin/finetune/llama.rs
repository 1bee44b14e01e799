//! The Llama family, with the parameter names of `transformers`.

use candle_core::{Module, Result, Tensor};
use candle_nn::VarBuilder;
use tallow_ops::{Attention, Embedding, KeyCache, Linear, Lora, RmsNorm, Rotary, swiglu};
use tallow_tokens::TokenTensors;

use crate::config::Config;

pub struct Llama {
    tokens: Embedding,
    blocks: Vec<Block>,
    norm: RmsNorm,
    head: Linear,
}

impl Llama {
    /// For rows of up to `positions` tokens. With `lora`, every linear layer of the blocks has it.
    pub fn new(
        config: &Config,
        positions: usize,
        lora: Option<Lora>,
        builder: &VarBuilder<'_>,
    ) -> Result<Self> {
        let Config { vocab_size, width, head_width, rotary_base, .. } = *config;
        let device = builder.device();
        let rotary = match config.rotary_scaling {
            Some(scaling) => Rotary::llama3(head_width, positions, rotary_base, scaling, device)?,
            None => Rotary::new(head_width, positions, rotary_base, device)?,
        };
        let full = Attention::new(config.heads)
            .with_kv_heads(config.kv_heads)
            .causal()
            .with_rotary(rotary);

        let tokens = Embedding::new(vocab_size, width, builder.pp("model.embed_tokens"))?;
        let head = if config.is_tied {
            Linear::from_weights(tokens.weight().clone(), None)
        } else {
            Linear::without_bias(width, vocab_size, builder.pp("lm_head"))?
        };
        let mut blocks = Vec::new();
        for (layer, window) in config.windows.iter().enumerate() {
            let attention = match *window {
                Some(tokens) => full.clone().with_window(tokens),
                None => full.clone(),
            };
            blocks.push(Block::new(
                config,
                attention,
                lora,
                &builder.pp("model.layers").pp(layer),
            )?);
        }
        let norm = RmsNorm::new(width, config.norm_eps, builder.pp("model.norm"))?;
        Ok(Self { tokens, blocks, norm, head })
    }

    /// The mean over the labels that the mask does not hide. No document of a row sees another.
    pub fn loss(&self, batch: &TokenTensors) -> Result<Tensor> {
        let features = self.features(&batch.inputs, |layer, [queries, keys, values]| {
            let mut attention = self.blocks[layer].attention.clone();
            if let Some(segments) = &batch.segments {
                attention = attention.with_segments(segments);
            }
            attention.forward(queries, keys, values)
        })?;
        self.head.cross_entropy(&features, &batch.labels, batch.mask.as_ref())
    }

    /// One for each layer, for [`next_logits`](Self::next_logits).
    pub fn caches(&self) -> Vec<KeyCache> {
        self.blocks.iter().map(|_| KeyCache::default()).collect()
    }

    /// The logits of the token after `ids`, which are (batch, length) and follow those in the caches.
    pub fn next_logits(&self, ids: &Tensor, caches: &mut [KeyCache]) -> Result<Tensor> {
        let features = self.features(ids, |layer, [queries, keys, values]| {
            self.blocks[layer].attention.forward_cached(queries, keys, values, &mut caches[layer])
        })?;
        features.get_on_dim(1, ids.dim(1)? - 1)?.apply(&self.head)
    }

    /// What the output layer takes. `attend` is given a layer's number, queries, keys and values.
    fn features(
        &self,
        ids: &Tensor,
        mut attend: impl FnMut(usize, &[Tensor; 3]) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let mut x = self.tokens.forward(ids)?;
        let mut normal = x.apply(&self.blocks[0].before_attention)?;
        // Each branch is added to `x` by the norm that comes after it, in the same pass.
        for (layer, block) in self.blocks.iter().enumerate() {
            let attended = attend(layer, &block.project(&normal)?)?.apply(&block.output)?;
            (x, normal) = block.before_mlp.forward_sum(&x, &attended)?;
            let next = self.blocks.get(layer + 1);
            let next_norm = next.map_or(&self.norm, |next| &next.before_attention);
            (x, normal) = next_norm.forward_sum(&x, &block.mlp(&normal)?)?;
        }
        Ok(normal)
    }
}

struct Block {
    before_attention: RmsNorm,
    queries: Linear,
    keys: Linear,
    values: Linear,
    attention: Attention,
    output: Linear,
    before_mlp: RmsNorm,
    gate: Linear,
    up: Linear,
    down: Linear,
}

impl Block {
    fn new(
        config: &Config,
        attention: Attention,
        lora: Option<Lora>,
        builder: &VarBuilder<'_>,
    ) -> Result<Self> {
        let Config { width, mlp_width, has_qkv_bias, has_output_bias, has_mlp_bias, .. } = *config;
        let query_width = config.heads * config.head_width;
        let key_width = config.kv_heads * config.head_width;
        let norm = |name| RmsNorm::new(width, config.norm_eps, builder.pp(name));
        let linear = |name, inputs, outputs, has_bias| {
            new_linear(inputs, outputs, has_bias, lora, builder.pp(name))
        };
        Ok(Self {
            before_attention: norm("input_layernorm")?,
            queries: linear("self_attn.q_proj", width, query_width, has_qkv_bias)?,
            keys: linear("self_attn.k_proj", width, key_width, has_qkv_bias)?,
            values: linear("self_attn.v_proj", width, key_width, has_qkv_bias)?,
            attention,
            output: linear("self_attn.o_proj", query_width, width, has_output_bias)?,
            before_mlp: norm("post_attention_layernorm")?,
            gate: linear("mlp.gate_proj", width, mlp_width, has_mlp_bias)?,
            up: linear("mlp.up_proj", width, mlp_width, has_mlp_bias)?,
            down: linear("mlp.down_proj", mlp_width, width, has_mlp_bias)?,
        })
    }

    fn project(&self, normal: &Tensor) -> Result<[Tensor; 3]> {
        Ok([normal.apply(&self.queries)?, normal.apply(&self.keys)?, normal.apply(&self.values)?])
    }

    fn mlp(&self, normal: &Tensor) -> Result<Tensor> {
        swiglu(&normal.apply(&self.gate)?, &normal.apply(&self.up)?)?.apply(&self.down)
    }
}

fn new_linear(
    inputs: usize,
    outputs: usize,
    has_bias: bool,
    lora: Option<Lora>,
    builder: VarBuilder<'_>,
) -> Result<Linear> {
    let layer = if has_bias {
        Linear::new(inputs, outputs, builder.clone())?
    } else {
        Linear::without_bias(inputs, outputs, builder.clone())?
    };
    match lora {
        Some(lora) => layer.with_lora(lora, builder),
        None => Ok(layer),
    }
}
