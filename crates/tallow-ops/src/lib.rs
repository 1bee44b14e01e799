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
//!
//! # Attention
//!
//! The kernels hold the weights of one block of queries at a time, and compute them again in the
//! backward pass, so memory grows with the length and not with its square. Keys outside a window or
//! a segment cost no time. On the CPU a task is one key head of one row, so a batch needs as many
//! of those as there are cores.
//!
//! # Decoding
//!
//! - Rotary positions go on from `cache.len()`. A key is turned once, on its way in.
//! - Segment ids are those of the call's own tokens. So prompts of several lengths make a batch if
//!   they are padded on the left, and the padding has an id of its own.
//! - The cache doubles when it is full, and otherwise no call copies it. It keeps every token, even
//!   with a window. On the CPU it is in `f32`, also for a model in half precision.
//! - The kernels read the cache where it lies. The plain twin, which CUDA takes in `f32`, copies it
//!   at each token.
//! - A backward pass through the result is an error.
//!
//! On the CPU, a `Linear` on up to 16 rows reads its weight once, as it lies and in its own type,
//! so a token takes about as long as reading the weights from memory. So `bf16` saves time there
//! too. Those sums are taken in another order than a larger batch's, so a row's last bits depend on
//! which of the two it is in.
//!
//! # The output layer with its loss
//!
//! [`Linear::cross_entropy`] takes about 128 MiB of logits at a time on the CPU, and 256 MiB on
//! CUDA. On the CPU a masked row costs no time. The plain twin holds all the logits.
//!
//! # Random numbers
//!
//! candle cannot seed its CPU generator, so `Tensor::randn` and its dropout break an exact resume.
//! The numbers of a [`Noise`] follow from a seed, a step and a name.
//!
//! | Draw | Number *i* of the tensor, from word *i* of 32 bits |
//! | --- | --- |
//! | `uniform` | The word's top 24 bits as a fraction, or 11 in `f16` and 8 in `bf16`. It is below 1. |
//! | `dropout` | 0 where the word is below the probability × 2³², and elsewhere the input over 1 − probability. The backward pass draws the mask again, so none is kept. |
//! | `normal` | Box and Muller's transform of a pair of words, in `f32`. It is within ±6.67. |
//!
//! All three give the same bits on the CPU, on CUDA and in the plain twin, which draws on the host
//! and uploads. For that, `normal` has its own logarithm and sine.
//!
//! The words are those of Philox4x32-10. The seed is the key, the counter's lower half numbers the
//! blocks of four words, and its upper half is the step. `for_rank` replaces the key by the first
//! two words of block `rank` at step 2⁶⁴ − 2. `named` does the same at step 2⁶⁴ − 1, for the name's
//! length in bytes and then for each eight of its bytes, read as a little-endian number.
//!
//! # Half precision
//!
//! The CPU's kernels widen their inputs to `f32` at each call, which saves memory but no time,
//! except in decoding. On CUDA, products stay in the type and all sums are in `f32`. Another kind
//! of processor may differ in the last bits.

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
