//! One operation on `x0`, `x1` and so on, and its backward pass from `gradient`.

use anyhow::{Context, Result};
use candle_core::{D, Device, Module, Tensor, Var};
use serde::Deserialize;
use tallow_ops::{Attention, Embedding, LayerNorm, Linear, Llama3Scaling, RmsNorm, Rotary};

use crate::Tensors;

#[derive(Deserialize)]
pub struct Case {
    #[serde(flatten)]
    operation: Operation,
    /// The operation gets every other number of each input's last axis.
    is_strided: bool,
}

#[derive(Deserialize)]
#[serde(tag = "name", rename_all = "snake_case")]
enum Operation {
    Gelu,
    GeluErf,
    Silu,
    Swiglu,
    Softmax,
    RmsNorm {
        eps: f64,
    },
    LayerNorm {
        eps: f64,
    },
    /// The sum and its norm, side by side.
    LayerNormOfSum {
        eps: f64,
    },
    Linear,
    LinearCrossEntropy,
    Embedding,
    CrossEntropy,
    Rotary {
        head_width: usize,
        #[serde(default)]
        variant: Variant,
    },
    Attention {
        heads: usize,
        kv_heads: usize,
        is_causal: bool,
        is_rotated: bool,
        #[serde(default)]
        variant: Variant,
        scale: Option<f64>,
        window: Option<usize>,
    },
}

/// Of rotary positions.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Variant {
    #[default]
    Halves,
    Interleaved,
    Llama3,
}

impl Variant {
    fn rotary(self, head_width: usize, device: &Device) -> candle_core::Result<Rotary> {
        const POSITIONS: usize = 1000;
        const BASE: f64 = 10_000.0;
        let scaling = Llama3Scaling {
            factor: 8.0,
            low_frequency_factor: 1.0,
            high_frequency_factor: 4.0,
            original_positions: 256,
        };
        match self {
            Self::Halves => Rotary::new(head_width, POSITIONS, BASE, device),
            Self::Interleaved => {
                Ok(Rotary::new(head_width, POSITIONS, BASE, device)?.interleaved())
            }
            Self::Llama3 => Rotary::llama3(head_width, POSITIONS, BASE, scaling, device),
        }
    }
}

impl Case {
    /// Gives `result`, and each input's gradient under that input's name.
    pub fn run(&self, given: &Tensors) -> Result<Tensors> {
        let inputs = (0..).map_while(|place| given.get(&format!("x{place}")));
        let variables = inputs.map(Var::from_tensor).collect::<Result<Vec<_>, _>>()?;
        let view =
            |x: &Var| if self.is_strided { every_other(x) } else { Ok(x.as_tensor().clone()) };
        let views = variables.iter().map(view).collect::<Result<Vec<_>, _>>()?;
        let result = self.operation.apply(&views, given)?;
        let mut gradients = (&result * given["gradient"].to_dtype(result.dtype())?)?.backward()?;
        let mut found = Tensors::from([("result".into(), result)]);
        for (place, variable) in variables.iter().enumerate() {
            found.insert(format!("x{place}"), gradients.remove(variable).context("no gradient")?);
        }
        Ok(found)
    }
}

fn every_other(x: &Tensor) -> candle_core::Result<Tensor> {
    let (width, others) = x.dims().split_last().unwrap_or((&0, &[]));
    x.reshape([others, &[width / 2, 2]].concat())?.narrow(D::Minus1, 1, 1)?.squeeze(D::Minus1)
}

impl Operation {
    fn apply(&self, x: &[Tensor], given: &Tensors) -> candle_core::Result<Tensor> {
        let device = x[0].device();
        let bias = x.get(2).cloned();
        match *self {
            Self::Gelu => tallow_ops::gelu(&x[0]),
            Self::GeluErf => tallow_ops::gelu_erf(&x[0]),
            Self::Silu => tallow_ops::silu(&x[0]),
            Self::Swiglu => tallow_ops::swiglu(&x[0], &x[1]),
            Self::Softmax => tallow_ops::softmax(&x[0]),
            Self::RmsNorm { eps } => RmsNorm::from_weight(x[1].clone(), eps).forward(&x[0]),
            Self::LayerNorm { eps } => {
                LayerNorm::from_weights(x[1].clone(), bias, eps).forward(&x[0])
            }
            Self::Linear => Linear::from_weights(x[1].clone(), bias).forward(&x[0]),
            Self::LayerNormOfSum { eps } => {
                let layer = LayerNorm::from_weights(x[2].clone(), Some(x[3].clone()), eps);
                let (sum, normal) = layer.forward_sum(&x[0], &x[1])?;
                Tensor::cat(&[sum, normal], D::Minus1)
            }
            Self::LinearCrossEntropy => {
                let layer = Linear::from_weights(x[1].clone(), bias);
                layer.cross_entropy(&x[0], &given["labels"], given.get("mask"))
            }
            Self::Embedding => Embedding::from_weight(x[0].clone()).forward(&given["ids"]),
            Self::CrossEntropy => {
                tallow_ops::cross_entropy(&x[0], &given["labels"], given.get("mask"))
            }
            Self::Rotary { head_width, variant } => {
                variant.rotary(head_width, device)?.forward(&x[0], given.get("positions"))
            }
            Self::Attention { heads, kv_heads, is_causal, is_rotated, variant, scale, window } => {
                let mut attention = Attention::new(heads).with_kv_heads(kv_heads);
                if is_causal {
                    attention = attention.causal();
                }
                if is_rotated {
                    attention =
                        attention.with_rotary(variant.rotary(x[0].dim(2)? / heads, device)?);
                }
                if let Some(tokens) = window {
                    attention = attention.with_window(tokens);
                }
                if let Some(scale) = scale {
                    attention = attention.with_scale(scale);
                }
                if let Some(of_queries) = given.get("query_ids") {
                    attention = attention.with_cross_segments(of_queries, &given["key_ids"]);
                }
                attention.forward(&x[0], &x[1], &x[2])
            }
        }
    }
}
