//! Attention from candle's operations, in `f32` at least: rounded to half precision, a large score
//! would change its weight by a tenth.

use std::ops::Range;

use candle_core::{Result, Tensor};

use super::problem::{KEYS, Problem, QUERIES, VALUES};
use crate::graph::{Forward, Gradients, Pass};
use crate::indices::count_up;
use crate::operation::{Backend, MOST_PLAIN_NUMBERS, Plain, check_fits_candle};
use crate::rotary::{Positions, Turn};
use crate::softmax::{plain_score_gradient, softmax};
use crate::tensors::widen;

/// Queries whose weights are held at once.
const MOST_BLOCK_QUERIES: usize = 256;

impl Backend<Plain> for Problem {
    fn forward(&self, _: &Plain, inputs: &[Tensor]) -> Result<Forward> {
        let heads = Heads::new(self, inputs)?;
        let mut blocks = Vec::new();
        for block in heads.blocks() {
            blocks.push(heads.weights(&block)?.matmul(&heads.seen_by(&heads.values, &block)?)?);
        }
        Ok(Forward::new(Tensor::cat(&blocks, 2)?.transpose(1, 2)?).saving(inputs))
    }

    fn backward(&self, _: &Plain, pass: &Pass<'_>) -> Result<Gradients> {
        let heads = Heads::new(self, pass.saved)?;
        let gradient = by_token(self, &widen(pass.gradient()?)?)?.transpose(1, 2)?;
        let mut query_blocks = Vec::new();
        let mut key_gradient = heads.keys.zeros_like()?;
        let mut value_gradient = key_gradient.clone();
        for block in heads.blocks() {
            let gradient = part(&gradient, block.clone())?;
            let queries = part(&heads.queries, block.clone())?;
            let weights = heads.weights(&block)?;
            let weight_gradient = gradient.matmul(&heads.seen_by(&heads.values, &block)?.t()?)?;
            let score_gradient =
                (plain_score_gradient(&weight_gradient, &weights)? * self.scale())?;
            query_blocks.push(score_gradient.matmul(&heads.seen_by(&heads.keys, &block)?)?);
            let first = heads.keys_seen(&block).start;
            key_gradient = add_from(first, key_gradient, &score_gradient.t()?.matmul(&queries)?)?;
            value_gradient = add_from(first, value_gradient, &weights.t()?.matmul(&gradient)?)?;
        }
        let gradients = [
            to_heads_backward(self, QUERIES, &Tensor::cat(&query_blocks, 2)?)?,
            to_heads_backward(self, KEYS, &key_gradient)?,
            to_heads_backward(self, VALUES, &value_gradient)?,
        ];
        let is_packed = pass.saved.len() == 1;
        if is_packed {
            return Ok(vec![Some(Tensor::cat(&gradients, 2)?)]);
        }
        Ok(gradients.map(Some).into())
    }
}

struct Heads<'a> {
    problem: &'a Problem,
    /// Each of these is (batch, query heads, length, head width), and rotated.
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    /// For a causal mask: the numbers 0, 1, 2 and so on, one for each query and each key.
    counting: Option<Tensor>,
}

impl<'a> Heads<'a> {
    fn new(problem: &'a Problem, inputs: &[Tensor]) -> Result<Self> {
        let repeated_keys = problem.batch * problem.settings.heads * problem.keys;
        check_fits_candle("attention", repeated_keys * problem.head_width, inputs[0].device())?;
        let counting = if problem.settings.is_causal {
            Some(count_up(problem.queries + problem.keys, &inputs[0])?)
        } else {
            None
        };
        Ok(Self {
            problem,
            queries: to_heads(problem, QUERIES, inputs)?,
            keys: to_heads(problem, KEYS, inputs)?,
            values: to_heads(problem, VALUES, inputs)?,
            counting,
        })
    }

    fn blocks(&self) -> impl Iterator<Item = Range<usize>> {
        let Problem { batch, keys, settings, .. } = self.problem;
        let most_queries = MOST_PLAIN_NUMBERS / (batch * settings.heads * keys);
        self.problem.query_blocks(most_queries.clamp(1, MOST_BLOCK_QUERIES))
    }

    /// The keys that a block of queries sees: at least one, so that no product is empty.
    fn keys_seen(&self, block: &Range<usize>) -> Range<usize> {
        let seen = self.problem.keys_seen_by(block);
        seen.start..seen.end.max(1)
    }

    fn seen_by(&self, keys_or_values: &Tensor, block: &Range<usize>) -> Result<Tensor> {
        part(keys_or_values, self.keys_seen(block))
    }

    fn weights(&self, block: &Range<usize>) -> Result<Tensor> {
        let keys = self.seen_by(&self.keys, block)?;
        let products = part(&self.queries, block.clone())?.matmul(&keys.t()?)?;
        let mut scores = (products * self.problem.scale())?;
        for is_seen in self.masks(block)? {
            let hidden = Tensor::full(f32::NEG_INFINITY, (), scores.device())?;
            let hidden = hidden.to_dtype(scores.dtype())?.broadcast_as(scores.shape())?;
            scores = is_seen.broadcast_as(scores.shape())?.where_cond(&scores, &hidden)?;
        }
        softmax(&scores)
    }

    fn masks(&self, block: &Range<usize>) -> Result<Vec<Tensor>> {
        let keys = self.keys_seen(block);
        let mut masks = Vec::new();
        if let Some(counting) = &self.counting {
            // Each side is shifted by the other's length, so that the last query is at the last key.
            let first_query = self.problem.keys + block.start;
            let query_positions = |first| counting.narrow(0, first, block.len())?.unsqueeze(1);
            let key_positions =
                counting.narrow(0, self.problem.queries + keys.start, keys.len())?;
            masks.push(key_positions.broadcast_le(&query_positions(first_query)?)?);
            if self.problem.window() < self.problem.keys {
                let before_windows = query_positions(first_query - self.problem.window())?;
                masks.push(key_positions.broadcast_gt(&before_windows)?);
            }
        }
        if let Some([query_ids, key_ids]) = &self.problem.settings.segments {
            let query_ids = query_ids.narrow(1, block.start, block.len())?.unsqueeze(2)?;
            let key_ids = key_ids.narrow(1, keys.start, keys.len())?.unsqueeze(1)?;
            masks.push(query_ids.broadcast_eq(&key_ids)?.unsqueeze(1)?);
        }
        Ok(masks)
    }
}

/// (batch, length, heads, head width).
fn by_token(problem: &Problem, x: &Tensor) -> Result<Tensor> {
    let (batch, length, width) = x.dims3()?;
    x.reshape((batch, length, width / problem.head_width, problem.head_width))
}

/// Makes the queries, keys or values of [`Heads`] from the operation's inputs.
fn to_heads(problem: &Problem, role: usize, inputs: &[Tensor]) -> Result<Tensor> {
    let own = by_token(problem, &widen(&problem.view(role, inputs)?)?)?;
    let own = turn(problem, role, own, Turn::Forward)?.transpose(1, 2)?;
    let (batch, count, length, width) = own.dims4()?;
    let heads = problem.settings.heads;
    let repeated = own.unsqueeze(2)?.broadcast_as((batch, count, heads / count, length, width))?;
    repeated.reshape((batch, heads, length, width))
}

/// The backward pass of [`to_heads`], to (batch, length, heads, head width).
fn to_heads_backward(problem: &Problem, role: usize, gradient: &Tensor) -> Result<Tensor> {
    let (batch, heads, length, width) = gradient.dims4()?;
    let group = heads / problem.heads(role);
    let own = match group {
        1 => gradient.clone(),
        _ => gradient.reshape((batch, heads / group, group, length, width))?.sum(2)?,
    };
    turn(problem, role, own.transpose(1, 2)?.contiguous()?, Turn::Back)
}

fn turn(problem: &Problem, role: usize, x: Tensor, turn: Turn) -> Result<Tensor> {
    match &problem.settings.rotary {
        Some(rotary) if role != VALUES => {
            rotary.turn_plainly(&x, Positions::From(problem.first_position(role)), turn)
        }
        _ => Ok(x),
    }
}

fn part(heads: &Tensor, tokens: Range<usize>) -> Result<Tensor> {
    heads.narrow(2, tokens.start, tokens.len())?.contiguous()
}

fn add_from(first_key: usize, sums: Tensor, terms: &Tensor) -> Result<Tensor> {
    let rest = sums.dim(2)? - first_key - terms.dim(2)?;
    sums + terms.pad_with_zeros(2, first_key, rest)?
}
