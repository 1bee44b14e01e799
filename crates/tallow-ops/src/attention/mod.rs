//! Attention, a block of queries at a time. The backward pass computes their weights again.

mod key_cache;
mod plain;
pub(crate) mod problem;

use candle_core::{DType, Device, Result, Tensor, bail};

pub use self::key_cache::KeyCache;
use self::key_cache::Tokens;
use self::problem::{Place, Problem, Settings};
use crate::Rotary;
use crate::graph::{self, Forward};
use crate::operation::{Operation, apply};
use crate::path::Path;
use crate::tensors::{check_alike, wide_type};

const NAME: &str = "attention";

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

    /// A query sees only the last `tokens` keys, its own included, as with Mistral's `sliding_window`.
    /// It needs [`causal`](Self::causal).
    pub fn with_window(self, tokens: usize) -> Self {
        Self(Settings { window: Some(tokens), ..self.0 })
    }

    /// Keys and values have fewer heads, each of which serves a group of neighbouring query heads.
    pub fn with_kv_heads(self, kv_heads: usize) -> Self {
        Self(Settings { kv_heads, ..self.0 })
    }

    /// The factor of the scores, in place of 1 / √(head width).
    pub fn with_scale(self, scale: f64) -> Self {
        Self(Settings { scale: Some(scale), ..self.0 })
    }

    /// Rotates queries and keys by their positions in the row, with no intermediate tensor. Only
    /// the distances between positions matter, so with segments this equals positions that restart
    /// in each segment.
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
        let inputs = [queries, keys, values];
        run(self.problem_of(inputs)?, &inputs)
    }

    /// Self-attention for decoding: adds these tokens' keys and values to `cache`, and attends over
    /// all that it then holds. With [`causal`](Self::causal), the results of the calls together equal
    /// one pass over the whole row.
    ///
    /// Rotary positions go on from `cache.len()`. Segment ids are those of this call's tokens. A
    /// backward pass through the result is an error.
    pub fn forward_cached(
        &self,
        queries: &Tensor,
        keys: &Tensor,
        values: &Tensor,
        cache: &mut KeyCache,
    ) -> Result<Tensor> {
        let inputs = [queries, keys, values];
        check_alike(NAME, &inputs)?;
        let new = self.problem_of(inputs)?;
        if new.queries != new.keys {
            bail!(
                "attention: with a cache each token brings a query and a key, but there are {} \
                 queries and {} keys in a row",
                new.queries,
                new.keys
            );
        }
        let attended = attend_with_cache(&new, inputs, cache)?.to_dtype(queries.dtype())?;
        cache.keep(new.keys);
        let mut results = graph::record(NAME, &inputs, Forward::new(attended), |_| {
            bail!("attention: `forward_cached` has no backward pass; train with `forward`")
        })?;
        Ok(results.remove(0))
    }

    /// Self-attention on one projection, whose last axis has the queries, then the keys, then the
    /// values. That is faster than cutting it up, since candle pads each part's gradient.
    pub fn forward_packed(&self, qkv: &Tensor) -> Result<Tensor> {
        let head_width = self.head_width(qkv.dims3()?.2, self.0.heads + 2 * self.0.kv_heads)?;
        let first_heads = [0, self.0.heads, self.0.heads + self.0.kv_heads];
        let places = first_heads.map(|first_head| Place { input: 0, first_head });
        run(Problem::new(self.0.clone(), &[qkv], places, head_width)?, &[qkv])
    }

    fn problem_of(&self, inputs: [&Tensor; 3]) -> Result<Problem> {
        let [queries, keys, values] = inputs;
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
        Problem::new(self.0.clone(), &inputs, places, head_width)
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
}

fn run(problem: Problem, inputs: &[&Tensor]) -> Result<Tensor> {
    let shape = (problem.batch, problem.queries, problem.settings.heads * problem.head_width);
    apply(problem, inputs, shape.into())
}

/// `new` is the attention of this call's tokens among themselves.
fn attend_with_cache(new: &Problem, inputs: [&Tensor; 3], cache: &mut KeyCache) -> Result<Tensor> {
    // The CPU's kernels would widen a cache in half precision anew for each token.
    let given_type = inputs[0].dtype();
    let dtype = if inputs[0].device().is_cpu() { wide_type(given_type) } else { given_type };
    let mut queries = inputs[0].detach().to_dtype(dtype)?;
    let mut keys = inputs[1].detach().to_dtype(dtype)?;
    let values = inputs[2].detach().to_dtype(dtype)?;

    let mut settings = new.settings.clone();
    if let Some(rotary) = settings.rotary.take() {
        rotary.check_fit(new.head_width, cache.len() + new.keys, &keys)?;
        queries = rotary.turn_from(cache.len(), &queries)?;
        keys = rotary.turn_from(cache.len(), &keys)?;
    }
    let segments = settings.segments.as_ref().map(|[_, key_ids]| key_ids.clone());
    let first_seen = settings.window.map_or(0, |window| (cache.len() + 1).saturating_sub(window));
    let seen = cache.write(&Tokens { keys, values, segments }, first_seen)?;
    if let Some([_, key_ids]) = &mut settings.segments
        && let Some(cached) = seen.segments
    {
        *key_ids = cached;
    }
    let inputs = [&queries, &seen.keys, &seen.values];
    run(Problem::new(settings, &inputs, new.places, new.head_width)?, &inputs)
}

impl Operation for Problem {
    fn name(&self) -> &'static str {
        NAME
    }
}
