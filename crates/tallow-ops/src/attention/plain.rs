//! Attention from candle's operations. Products are in the inputs' type, and sums in `f32` at least.

use std::ops::Range;

use candle_core::{Result, Tensor};

use super::problem::{KEYS, Problem, QUERIES, VALUES};
use crate::operation::widen;
use crate::rotary::Turn;
use crate::softmax;

/// Queries whose weights are held at once.
const BLOCK: usize = 256;

pub(super) fn forward(problem: &Problem, inputs: &[&Tensor]) -> Result<Tensor> {
    let heads = Heads::new(problem, inputs)?;
    let of_block = |block: Range<usize>| {
        let weights = heads.weights(&block)?.to_dtype(heads.values.dtype())?;
        weights.matmul(&heads.seen_by(&heads.values, &block)?)
    };
    let blocks = problem.query_blocks(BLOCK).map(of_block).collect::<Result<Vec<_>>>()?;
    Tensor::cat(&blocks, 2)?.transpose(1, 2)
}

pub(super) fn backward(
    problem: &Problem,
    inputs: &[&Tensor],
    gradient: &Tensor,
) -> Result<Vec<Tensor>> {
    let heads = Heads::new(problem, inputs)?;
    let dtype = gradient.dtype();
    let gradient = by_token(problem, gradient)?.transpose(1, 2)?;
    let mut of_queries = Vec::new();
    let mut of_keys = widen(&heads.keys.zeros_like()?)?;
    let mut of_values = of_keys.clone();
    for block in problem.query_blocks(BLOCK) {
        let gradient = part(&gradient, block.clone())?;
        let weights = heads.weights(&block)?;
        let of_weights = gradient.matmul(&heads.seen_by(&heads.values, &block)?.t()?)?;
        let of_scores =
            (softmax::plain_backward(&of_weights, &weights)? * problem.scale())?.to_dtype(dtype)?;
        of_queries.push(of_scores.matmul(&heads.seen_by(&heads.keys, &block)?)?);
        of_keys = add_to_first(of_keys, &of_scores.t()?.matmul(&part(&heads.queries, block)?)?)?;
        of_values = add_to_first(of_values, &weights.to_dtype(dtype)?.t()?.matmul(&gradient)?)?;
    }
    let of_queries = widen(&Tensor::cat(&of_queries, 2)?)?;
    let gradients = [(QUERIES, of_queries), (KEYS, of_keys), (VALUES, of_values)];
    let gradients = gradients.map(|(role, gradient)| leave(problem, role, &gradient));
    let gradients = gradients.into_iter().collect::<Result<Vec<_>>>()?;
    if inputs.len() == 1 { Ok(vec![Tensor::cat(&gradients, 2)?]) } else { Ok(gradients) }
}

/// Each is (batch, query heads, length, head width), and rotated.
struct Heads<'a> {
    problem: &'a Problem,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
}

impl<'a> Heads<'a> {
    fn new(problem: &'a Problem, inputs: &[&Tensor]) -> Result<Self> {
        let [queries, keys, values] =
            [QUERIES, KEYS, VALUES].map(|role| enter(problem, role, inputs));
        Ok(Self { problem, queries: queries?, keys: keys?, values: values? })
    }

    /// One at least, so that no product is empty.
    fn keys_seen(&self, block: &Range<usize>) -> usize {
        self.problem.keys_seen_by(block.end - 1).max(1)
    }

    fn seen_by(&self, keys_or_values: &Tensor, block: &Range<usize>) -> Result<Tensor> {
        part(keys_or_values, 0..self.keys_seen(block))
    }

    fn weights(&self, block: &Range<usize>) -> Result<Tensor> {
        let keys = self.seen_by(&self.keys, block)?;
        let products = part(&self.queries, block.clone())?.matmul(&keys.t()?)?;
        let mut scores = (widen(&products)? * self.problem.scale())?;
        for is_seen in self.masks(block)? {
            let hidden =
                Tensor::new(f32::NEG_INFINITY, scores.device())?.to_dtype(scores.dtype())?;
            let is_seen = is_seen.broadcast_as(scores.shape())?;
            scores = is_seen.where_cond(&scores, &hidden.broadcast_as(scores.shape())?)?;
        }
        softmax::plain(&scores)
    }

    fn masks(&self, block: &Range<usize>) -> Result<Vec<Tensor>> {
        let device = self.queries.device();
        let keys = self.keys_seen(block);
        let mut masks = Vec::new();
        if self.problem.settings.is_causal {
            let ends = block.clone().map(|query| self.problem.keys_seen_by(query) as u32);
            let ends = Tensor::from_iter(ends, device)?.unsqueeze(1)?;
            masks.push(Tensor::arange(0, keys as u32, device)?.broadcast_lt(&ends)?);
        }
        if let Some([of_queries, of_keys]) = &self.problem.settings.segments {
            let of_queries = of_queries.narrow(1, block.start, block.len())?.unsqueeze(2)?;
            let of_keys = of_keys.narrow(1, 0, keys)?.unsqueeze(1)?;
            masks.push(of_queries.broadcast_eq(&of_keys)?.unsqueeze(1)?);
        }
        Ok(masks)
    }
}

/// (batch, length, heads, head width).
fn by_token(problem: &Problem, x: &Tensor) -> Result<Tensor> {
    let (batch, length, width) = x.dims3()?;
    x.reshape((batch, length, width / problem.head_width, problem.head_width))
}

/// From the inputs to one of [`Heads`].
fn enter(problem: &Problem, role: usize, inputs: &[&Tensor]) -> Result<Tensor> {
    let place = problem.places[role];
    let count = if role == QUERIES { problem.settings.heads } else { problem.settings.kv_heads };
    let own = by_token(problem, inputs[place.input])?.narrow(2, place.first_head, count)?;
    let own = turn(problem, role, own, Turn::Forward)?.transpose(1, 2)?;
    let (batch, _, length, width) = own.dims4()?;
    let heads = problem.settings.heads;
    let repeated = own.unsqueeze(2)?.broadcast_as((batch, count, heads / count, length, width))?;
    repeated.reshape((batch, heads, length, width))
}

/// The backward pass of [`enter`], to (batch, length, heads, head width).
fn leave(problem: &Problem, role: usize, gradient: &Tensor) -> Result<Tensor> {
    let (batch, heads, length, width) = gradient.dims4()?;
    let group = if role == QUERIES { 1 } else { problem.group() };
    let own = match group {
        1 => gradient.clone(),
        _ => gradient.reshape((batch, heads / group, group, length, width))?.sum(2)?,
    };
    turn(problem, role, own.transpose(1, 2)?.contiguous()?, Turn::Back)
}

fn turn(problem: &Problem, role: usize, x: Tensor, turn: Turn) -> Result<Tensor> {
    let Some(rotary) = problem.settings.rotary.as_ref().filter(|_| role != VALUES) else {
        return Ok(x);
    };
    let first = problem.first_position(role) as u32;
    let positions = Tensor::arange(first, first + problem.length(role) as u32, x.device())?;
    rotary.turn_plainly(&x, &positions, turn)
}

fn part(heads: &Tensor, tokens: Range<usize>) -> Result<Tensor> {
    heads.narrow(2, tokens.start, tokens.len())?.contiguous()
}

fn add_to_first(sums: Tensor, of_first_keys: &Tensor) -> Result<Tensor> {
    let rest = sums.dim(2)? - of_first_keys.dim(2)?;
    sums + widen(of_first_keys)?.pad_with_zeros(2, 0, rest)?
}
