//! Attention, a block of queries at a time. The backward pass computes their weights again.

mod plain;
pub(crate) mod problem;

use candle_core::{DType, Device, Result, Tensor, bail};

use self::problem::{Place, Problem, Settings};
use crate::Rotary;
use crate::operation::{Operation, apply};
use crate::path::Path;

/// Scaled dot-product attention that never holds the whole matrix of weights. It has no parameters,
/// and clones are cheap.
///
/// Its tensors are (batch, length, heads × head width), as linear layers give and take them.
/// A query that the masks leave no key gives zeros.
#[derive(Clone, Debug)]
pub struct Attention(Settings);

impl Attention {
    /// Every query sees every key.
    pub fn new(heads: usize) -> Self {
        Self(Settings { heads, kv_heads: heads, ..Settings::default() })
    }

    /// A query sees no later key. Where the lengths differ, the last query is at the last key.
    pub fn causal(self) -> Self {
        Self(Settings { is_causal: true, ..self.0 })
    }

    /// Keys and values have fewer heads, each of which serves a group of neighbouring query heads.
    pub fn with_kv_heads(self, kv_heads: usize) -> Self {
        Self(Settings { kv_heads, ..self.0 })
    }

    /// The factor of the scores, in place of 1 / √(head width).
    pub fn with_scale(self, scale: f64) -> Self {
        Self(Settings { scale: Some(scale), ..self.0 })
    }

    /// Turns queries and keys by their places in the row, with no tensor in between. Only distances
    /// count, so with segments this equals positions that restart with each.
    pub fn with_rotary(self, rotary: Rotary) -> Self {
        Self(Settings { rotary: Some(rotary), ..self.0 })
    }

    /// A token sees only those with its own id. `ids` are integers, (batch, length), and no value is
    /// special.
    pub fn with_segments(self, ids: &Tensor) -> Self {
        self.with_cross_segments(ids, ids)
    }

    /// As [`with_segments`](Self::with_segments), where queries and keys have ids of their own.
    pub fn with_cross_segments(self, of_queries: &Tensor, of_keys: &Tensor) -> Self {
        Self(Settings { segments: Some([of_queries.clone(), of_keys.clone()]), ..self.0 })
    }

    /// Whether Tallow's own kernels compute it for such tensors. Otherwise the plain twin does, which
    /// gives the same results more slowly.
    ///
    /// On CUDA the kernels need `bf16` or `f16`, heads of 32, 64 or 128, and compute capability 8.0.
    pub fn has_kernels(device: &Device, dtype: DType, head_width: usize) -> bool {
        match Path::of(device, dtype) {
            Ok(Path::Cpu) => true,
            Ok(Path::Cuda(cuda)) => cuda.has_attention(dtype, head_width),
            _ => false,
        }
    }

    /// The result has the shape of the queries. Keys and values have one shape, and any length.
    pub fn forward(&self, queries: &Tensor, keys: &Tensor, values: &Tensor) -> Result<Tensor> {
        let (batch, _, width) = queries.dims3()?;
        let head_width = self.head_width(width, self.0.heads)?;
        let kv_width = self.0.kv_heads * head_width;
        if keys.dims() != [batch, keys.dims3()?.1, kv_width] || values.dims() != keys.dims() {
            bail!(
                "attention: keys and values must be ({batch}, length, {kv_width}), not {:?} and {:?}",
                keys.shape(),
                values.shape()
            );
        }
        let places = [0, 1, 2].map(|input| Place { input, first_head: 0 });
        self.run(&[queries, keys, values], places, head_width)
    }

    /// Self-attention on one projection, whose last axis has the queries, then the keys, then the
    /// values. That is faster than cutting it up, since candle pads each part's gradient.
    pub fn forward_packed(&self, qkv: &Tensor) -> Result<Tensor> {
        let head_width = self.head_width(qkv.dims3()?.2, self.0.heads + 2 * self.0.kv_heads)?;
        let first_heads = [0, self.0.heads, self.0.heads + self.0.kv_heads];
        self.run(&[qkv], first_heads.map(|first_head| Place { input: 0, first_head }), head_width)
    }

    fn head_width(&self, width: usize, heads_in_it: usize) -> Result<usize> {
        if self.0.heads == 0 || !self.0.heads.is_multiple_of(self.0.kv_heads) {
            bail!(
                "attention: {} heads cannot be grouped over {} key heads",
                self.0.heads,
                self.0.kv_heads
            );
        }
        if width == 0 || !width.is_multiple_of(heads_in_it) {
            bail!("attention: a last axis of {width} cannot be cut into {heads_in_it} heads");
        }
        Ok(width / heads_in_it)
    }

    fn run(&self, inputs: &[&Tensor], places: [Place; 3], head_width: usize) -> Result<Tensor> {
        let problem = Problem::new(self.0.clone(), inputs, places, head_width)?;
        let shape = (problem.batch, problem.queries, self.0.heads * head_width);
        apply(problem, inputs, shape.into())
    }
}

impl Operation for Problem {
    fn name(&self) -> &'static str {
        "attention"
    }
}
