//! Fused operations for candle that have a backward pass.
//!
//! candle's own fused operations cut the gradient, and compositions of its plain ones are slow.
//! These take and give ordinary tensors, and their layers load the same names as candle-nn's.
//!
//! ```
//! use candle_core::{DType, Device, Module, Tensor};
//! use candle_nn::{VarBuilder, VarMap};
//! use tallow_ops::{Attention, Embedding, Linear, RmsNorm, Rotary, backward};
//!
//! let weights = VarMap::new();
//! let device = Device::Cpu;
//! let builder = VarBuilder::from_varmap(&weights, DType::F32, &device);
//! let tokens = Embedding::new(100, 32, builder.pp("tokens"))?;
//! let norm = RmsNorm::new(32, 1e-5, builder.pp("norm"))?;
//! let qkv = Linear::without_bias(32, 3 * 32, builder.pp("qkv"))?;
//! let attention = Attention::new(4).causal().with_rotary(Rotary::new(8, 64, 1e4, &device)?);
//! let head = Linear::new(32, 100, builder.pp("head"))?;
//!
//! let inputs = Tensor::new(&[[5u32, 6, 7]], &device)?;
//! let labels = Tensor::new(&[[6u32, 7, 8]], &device)?;
//! let x = attention.forward_packed(&tokens.forward(&inputs)?.apply(&norm)?.apply(&qkv)?)?;
//! let gradients = backward(&head.cross_entropy(&x, &labels, None)?)?;
//! assert!(weights.all_vars().iter().all(|var| gradients.get(var).is_some()));
//! # Ok::<(), candle_core::Error>(())
//! ```
//!
//! On the CPU and, with the feature `cuda`, on NVIDIA's GPUs they run on Tallow's own kernels, which
//! sum in `f32` and repeat bit for bit. On other devices, and for `f64`, they take the
//! [plain path](on_plain_path).

mod activation;
mod adamw;
mod adamw_update;
mod attention;
mod cpu;
mod cross_entropy;
mod cuda;
mod embedding;
mod graph;
mod heap;
mod index_role;
mod indices;
mod linear;
mod llama3_scaling;
mod lora;
mod noise;
mod norm;
mod operation;
mod output_loss;
mod path;
mod plain_path;
mod projection;
mod recompute;
mod rotary;
mod softmax;
mod tensors;

pub use activation::{gelu, gelu_erf, silu, swiglu};
pub use adamw::{adamw_step, joint_norm};
pub use adamw_update::AdamWParameter;
pub use attention::{Attention, KeyCache};
pub use cross_entropy::{cross_entropies, cross_entropy};
pub use cuda::synchronize;
pub use embedding::Embedding;
pub use graph::backward;
pub use heap::keep_freed_memory;
pub use linear::Linear;
pub use llama3_scaling::Llama3Scaling;
pub use lora::Lora;
pub use noise::Noise;
pub use norm::{LayerNorm, RmsNorm};
pub use plain_path::on_plain_path;
pub use recompute::recompute;
pub use rotary::Rotary;
pub use softmax::softmax;

// For tallow-train.
#[doc(hidden)]
pub use tensors::wide_type;
