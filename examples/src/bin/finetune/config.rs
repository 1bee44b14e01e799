//! A model's `config.json`, with the defaults that `transformers` has for Llama, Mistral and Qwen2.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use tallow_ops::Llama3Scaling;

/// Settings that change what the model computes, each with the one value that is implemented.
fn fixed_settings() -> [(&'static str, Value); 6] {
    [
        ("attention_dropout", json!(0.0)),
        ("auto_map", Value::Null),
        ("hidden_act", json!("silu")),
        ("partial_rotary_factor", json!(1.0)),
        ("quantization_config", Value::Null),
        ("rope_interleaved", json!(false)),
    ]
}

pub struct Config {
    pub vocab_size: usize,
    pub width: usize,
    pub mlp_width: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub head_width: usize,
    /// For each layer, its sliding window.
    pub windows: Vec<Option<usize>>,
    pub norm_eps: f64,
    pub rotary_base: f64,
    pub rotary_scaling: Option<Llama3Scaling>,
    /// Whether the output layer shares the embedding's weight.
    pub is_tied: bool,
    pub has_qkv_bias: bool,
    pub has_output_bias: bool,
    pub has_mlp_bias: bool,
    /// The ids that end a text.
    pub end_ids: Vec<u32>,
}

/// The file's own keys.
#[derive(Deserialize)]
struct Stored {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    rms_norm_eps: Option<f64>,
    rope_theta: Option<f64>,
    /// `transformers` 5 writes it as `rope_parameters`.
    rope_scaling: Option<Rope>,
    rope_parameters: Option<Rope>,
    #[serde(default)]
    tie_word_embeddings: bool,
    #[serde(default)]
    attention_bias: bool,
    #[serde(default)]
    mlp_bias: bool,
    #[serde(default = "usual_window")]
    sliding_window: Option<usize>,
    #[serde(default)]
    use_sliding_window: bool,
    max_window_layers: Option<usize>,
    layer_types: Option<Vec<LayerType>>,
    eos_token_id: Option<Ids>,
}

fn usual_window() -> Option<usize> {
    Some(4096)
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Family {
    Llama,
    Mistral,
    Qwen2,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum LayerType {
    FullAttention,
    SlidingAttention,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Ids {
    One(u32),
    Several(Vec<u32>),
}

#[derive(Default, Deserialize)]
struct Rope {
    rope_type: Option<String>,
    /// The earlier name of `rope_type`.
    r#type: Option<String>,
    rope_theta: Option<f64>,
    partial_rotary_factor: Option<f64>,
    factor: Option<f64>,
    low_freq_factor: Option<f64>,
    high_freq_factor: Option<f64>,
    original_max_position_embeddings: Option<usize>,
}

impl Config {
    /// A setting that is not implemented is an error.
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join("config.json");
        Self::read_file(&path).with_context(|| path.display().to_string())
    }

    fn read_file(path: &Path) -> Result<Self> {
        let json: Value = serde_json::from_str(&tallow_files::read_text(path)?)?;
        let Ok(family) = Family::deserialize(&json["model_type"]) else {
            bail!(
                "model_type is {}; only llama, mistral and qwen2 are implemented",
                json["model_type"]
            );
        };
        for (key, implemented) in fixed_settings() {
            let found = &json[key];
            let is_same_number = found.is_number() && found.as_f64() == implemented.as_f64();
            if !found.is_null() && *found != implemented && !is_same_number {
                bail!("{key} is {found}, which is not implemented");
            }
        }
        Self::of(family, serde_path_to_error::deserialize(json)?)
    }

    fn of(family: Family, stored: Stored) -> Result<Self> {
        let heads = stored.num_attention_heads;
        ensure!(heads > 0 && stored.num_hidden_layers > 0, "the model has no heads or no layers");
        let windows = windows(family, &stored)?;
        let rope = stored.rope_scaling.or(stored.rope_parameters).unwrap_or_default();
        let has_llama_bias = family == Family::Llama && stored.attention_bias;
        Ok(Self {
            vocab_size: stored.vocab_size,
            width: stored.hidden_size,
            mlp_width: stored.intermediate_size,
            heads,
            kv_heads: stored.num_key_value_heads.unwrap_or(heads),
            head_width: stored.head_dim.unwrap_or(stored.hidden_size / heads),
            windows,
            norm_eps: stored.rms_norm_eps.unwrap_or(1e-6),
            rotary_base: rope.rope_theta.or(stored.rope_theta).unwrap_or(10_000.0),
            rotary_scaling: rope.scaling()?,
            is_tied: stored.tie_word_embeddings,
            has_qkv_bias: has_llama_bias || family == Family::Qwen2,
            has_output_bias: has_llama_bias,
            has_mlp_bias: family == Family::Llama && stored.mlp_bias,
            end_ids: match stored.eos_token_id {
                Some(Ids::One(id)) => vec![id],
                Some(Ids::Several(ids)) => ids,
                None => Vec::new(),
            },
        })
    }
}

fn windows(family: Family, stored: &Stored) -> Result<Vec<Option<usize>>> {
    const MOST_LAYERS: usize = 10_000;
    let layers = stored.num_hidden_layers;
    ensure!(layers <= MOST_LAYERS, "num_hidden_layers is {layers}, above {MOST_LAYERS}");
    let (window, first_with_window) = match family {
        Family::Mistral => (stored.sliding_window, 0),
        Family::Qwen2 if stored.use_sliding_window => {
            (stored.sliding_window, stored.max_window_layers.unwrap_or(28))
        }
        _ => (None, 0),
    };
    let Some(types) = &stored.layer_types else {
        return Ok((0..layers)
            .map(|layer| window.filter(|_| layer >= first_with_window))
            .collect());
    };
    ensure!(types.len() == layers, "layer_types has {} entries for {layers} layers", types.len());
    Ok(types.iter().map(|&kind| window.filter(|_| kind == LayerType::SlidingAttention)).collect())
}

impl Rope {
    fn scaling(&self) -> Result<Option<Llama3Scaling>> {
        if let Some(share) = self.partial_rotary_factor {
            ensure!(share == 1.0, "partial_rotary_factor is {share}, which is not implemented");
        }
        match self.rope_type.as_deref().or(self.r#type.as_deref()) {
            None | Some("default") => Ok(None),
            Some("llama3") => Ok(Some(Llama3Scaling {
                factor: self.factor.context("the scaling lacks factor")?,
                low_frequency_factor: self
                    .low_freq_factor
                    .context("the scaling lacks low_freq_factor")?,
                high_frequency_factor: self
                    .high_freq_factor
                    .context("the scaling lacks high_freq_factor")?,
                original_positions: self
                    .original_max_position_embeddings
                    .context("the scaling lacks original_max_position_embeddings")?,
            })),
            Some(other) => bail!("rope_type is {other:?}, which is not implemented"),
        }
    }
}
