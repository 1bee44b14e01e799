//! Attention on the CPU. A task is one key head of one row of the batch, with its query heads.

use std::ops::Range;

use candle_core::{Result, Tensor};

use super::attention_mask::{Mask, Segments};
use super::half_precision::with_floats;
use super::matrix::{Matrix, Packed};
use super::rotary::turn_head;
use super::slices::flat;
use super::tile::{Write, multiply_packed};
use super::{Cpu, cache, few_queries, math, threads, vectorised};
use crate::attention::problem::{KEYS, Problem, QUERIES, VALUES};
use crate::graph::{Forward, Gradients, Pass};
use crate::operation::Backend;
use crate::rotary::Turn;

/// Queries whose weights are held at once: whole tiles of the product, and whole vectors.
const BLOCK: usize = 48;

/// One head's part of each token of a row.
type HeadRows<'a> = Vec<&'a mut [f32]>;

impl Backend<Cpu> for Problem {
    fn forward(&self, _: &Cpu, inputs: &[Tensor]) -> Result<Forward> {
        let segments = Segments::of(self)?;
        let output = if few_queries::suits(self) {
            few_queries::forward(self, segments.as_ref(), inputs)?
        } else {
            with_floats(inputs, |inputs| forward(self, segments.as_ref(), inputs))?
        };
        Ok(Forward::new(flat(output)?).saving(inputs))
    }

    fn backward(&self, _: &Cpu, pass: &Pass<'_>) -> Result<Gradients> {
        let segments = Segments::of(self)?;
        let gradients = with_floats([pass.gradient()?].into_iter().chain(pass.saved), |all| {
            backward(self, segments.as_ref(), &all[1..], all[0])
        })?;
        gradients.into_iter().map(|gradient| flat(gradient).map(Some)).collect()
    }
}

fn forward(problem: &Problem, segments: Option<&Segments>, inputs: &[&[f32]]) -> Vec<f32> {
    let heads = problem.settings.heads;
    let mut output = threads::zeros(problem.batch * problem.queries * heads * problem.head_width);
    let mut by_head = split_by_head(&mut output, problem.queries, heads, problem.head_width);
    threads::map(by_head.chunks_mut(problem.group()).enumerate(), |(task, outputs)| {
        Task::new(problem, segments, inputs, task).forward(outputs);
    });
    output
}

fn backward(
    problem: &Problem,
    segments: Option<&Segments>,
    inputs: &[&[f32]],
    gradient: &[f32],
) -> Vec<Vec<f32>> {
    let mut gradients: Vec<_> = inputs.iter().map(|input| threads::zeros(input.len())).collect();
    let tasks = deal_out(problem, &mut gradients);
    threads::map(tasks.into_iter().enumerate(), |(task, mut gradients)| {
        Task::new(problem, segments, inputs, task).backward(gradient, &mut gradients);
    });
    gradients
}

/// Gives each head of the batch's first row, then each head of its second row, and so on.
fn split_by_head(
    values: &mut [f32],
    length: usize,
    heads: usize,
    width: usize,
) -> Vec<HeadRows<'_>> {
    let mut by_head = Vec::new();
    for row in values.chunks_mut(length * heads * width) {
        let first = by_head.len();
        by_head.resize_with(first + heads, || Vec::with_capacity(length));
        for (head, part) in (first..first + heads).cycle().zip(row.chunks_mut(width)) {
            by_head[head].push(part);
        }
    }
    by_head
}

/// For each task, the heads of its queries, its key and its value.
fn deal_out<'a>(problem: &Problem, inputs: &'a mut [Vec<f32>]) -> Vec<[Vec<HeadRows<'a>>; 3]> {
    let split = |(input, values): (usize, &'a mut Vec<f32>)| {
        split_by_head(values, problem.length(input), problem.input_heads[input], problem.head_width)
    };
    let mut by_head: Vec<_> = inputs.iter_mut().enumerate().map(split).collect();
    let heads_of_task = |task: usize| {
        [QUERIES, KEYS, VALUES].map(|role| {
            let input = problem.places[role].input;
            let first = task / problem.settings.kv_heads * problem.input_heads[input];
            let heads = &mut by_head[input][first..][heads_of(problem, task, role)];
            heads.iter_mut().map(std::mem::take).collect()
        })
    };
    (0..problem.batch * problem.settings.kv_heads).map(heads_of_task).collect()
}

/// A task's heads, as their input numbers them.
fn heads_of(problem: &Problem, task: usize, role: usize) -> Range<usize> {
    let count = if role == QUERIES { problem.group() } else { 1 };
    let first = problem.places[role].first_head + task % problem.settings.kv_heads * count;
    first..first + count
}

struct Task<'a> {
    problem: &'a Problem,
    inputs: &'a [&'a [f32]],
    number: usize,
    row: usize,
    mask: Mask<'a>,
}

/// What the backward pass of a task keeps between its blocks.
#[derive(Default)]
struct Backward {
    keys: Packed,
    keys_transposed: Packed,
    values_transposed: Packed,
    block: Packed,
    weights: Vec<f32>,
    score_gradient: Vec<f32>,
    key_gradient: Vec<f32>,
    value_gradient: Vec<f32>,
}

impl<'a> Task<'a> {
    fn new(
        problem: &'a Problem,
        segments: Option<&'a Segments>,
        inputs: &'a [&'a [f32]],
        number: usize,
    ) -> Self {
        let row = number / problem.settings.kv_heads;
        Self { problem, inputs, number, row, mask: Mask::new(problem, segments, row) }
    }

    fn forward(&self, outputs: &mut [HeadRows<'_>]) {
        let width = self.problem.head_width;
        let keys_transposed = packed(Matrix::new(&self.turned(KEYS, 0), width).transposed());
        let values = packed(self.head(VALUES, 0));
        let mut weights = Vec::new();
        for (member, output) in outputs.iter_mut().enumerate() {
            let queries = self.turned(QUERIES, member);
            let mut result = vec![0.0; queries.len()];
            for (block, keys) in self.blocks() {
                let own = Matrix::new(&queries, width).part(block.clone(), 0..width);
                self.weigh(own, &keys_transposed, [&block, &keys], &mut weights);
                let result = &mut result[block.start * width..];
                let weights = Matrix::new(&weights, keys.len());
                multiply_packed(
                    weights,
                    values.part(keys, 0..width),
                    result,
                    width,
                    Write::Replace,
                );
            }
            self.store(VALUES, &mut result, output);
        }
    }

    fn backward(
        &self,
        gradient: &[f32],
        [query_destinations, key_destination, value_destination]: &mut [Vec<HeadRows<'_>>; 3],
    ) {
        let Problem { head_width: width, queries: length, settings, .. } = self.problem;
        let keys = self.turned(KEYS, 0);
        let mut state = Backward {
            keys: packed(Matrix::new(&keys, *width)),
            keys_transposed: packed(Matrix::new(&keys, *width).transposed()),
            values_transposed: packed(self.head(VALUES, 0).transposed()),
            key_gradient: vec![0.0; keys.len()],
            value_gradient: vec![0.0; keys.len()],
            ..Backward::default()
        };
        let first_head = self.number % settings.kv_heads * self.problem.group();
        for (member, destination) in query_destinations.iter_mut().enumerate() {
            let queries = self.turned(QUERIES, member);
            let gradient = self.head_in(gradient, *length, settings.heads, first_head + member);
            let gradient = self.compact(gradient, QUERIES);
            let mut result = vec![0.0; queries.len()];
            for (block, keys) in self.blocks() {
                let both = [&queries, &gradient]
                    .map(|whole| Matrix::new(whole, *width).part(block.clone(), 0..*width));
                self.block_backward(
                    both,
                    [&block, &keys],
                    &mut state,
                    &mut result[block.start * width..],
                );
            }
            self.store(QUERIES, &mut result, destination);
        }
        self.store(KEYS, &mut state.key_gradient, &mut key_destination[0]);
        self.store(VALUES, &mut state.value_gradient, &mut value_destination[0]);
    }

    fn block_backward(
        &self,
        [queries, gradient]: [Matrix<'_>; 2],
        [block, keys]: [&Range<usize>; 2],
        state: &mut Backward,
        query_gradient: &mut [f32],
    ) {
        let width = self.problem.head_width;
        self.weigh(queries, &state.keys_transposed, [block, keys], &mut state.weights);
        state.score_gradient.resize(state.weights.len(), 0.0);
        let values = state.values_transposed.part(0..width, keys.clone());
        multiply_packed(gradient, values, &mut state.score_gradient, keys.len(), Write::Replace);
        let rows =
            state.score_gradient.chunks_mut(keys.len()).zip(state.weights.chunks(keys.len()));
        vectorised!(for (score_gradient, weights) in rows {
            math::softmax_backward(score_gradient, weights);
        });

        let score_gradient = Matrix::new(&state.score_gradient, keys.len());
        multiply_packed(
            score_gradient,
            state.keys.part(keys.clone(), 0..width),
            query_gradient,
            width,
            Write::Replace,
        );
        let weights = Matrix::new(&state.weights, keys.len());
        for (left, right, sums) in [
            (score_gradient, queries, &mut state.key_gradient),
            (weights, gradient, &mut state.value_gradient),
        ] {
            state.block.pack(right);
            let right = state.block.part(0..block.len(), 0..width);
            multiply_packed(
                left.transposed(),
                right,
                &mut sums[keys.start * width..],
                width,
                Write::Add,
            );
        }
    }

    /// The blocks of queries that see any key, with those keys from the start of their panel on.
    fn blocks(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        self.problem.query_blocks(BLOCK).filter_map(|block| {
            let keys = self.mask.keys_of(&block);
            (!keys.is_empty()).then(|| (block, Packed::panel_start(keys.start)..keys.end))
        })
    }

    fn weigh(
        &self,
        queries: Matrix<'_>,
        keys_transposed: &Packed,
        [block, keys]: [&Range<usize>; 2],
        weights: &mut Vec<f32>,
    ) {
        weights.resize(block.len() * keys.len(), 0.0);
        let right = keys_transposed.part(0..self.problem.head_width, keys.clone());
        multiply_packed(queries, right, weights, keys.len(), Write::Replace);
        vectorised!(for (query, scores) in block.clone().zip(weights.chunks_mut(keys.len())) {
            self.mask.hide(query, keys.start, scores);
            math::softmax(scores);
        });
    }

    /// One of the task's heads, as it is in its input.
    fn head(&self, role: usize, member: usize) -> Matrix<'a> {
        let input = self.problem.places[role].input;
        let head = heads_of(self.problem, self.number, role).start + member;
        self.head_in(
            self.inputs[input],
            self.problem.length(role),
            self.problem.input_heads[input],
            head,
        )
    }

    fn head_in<'b>(
        &self,
        values: &'b [f32],
        length: usize,
        heads: usize,
        head: usize,
    ) -> Matrix<'b> {
        let width = self.problem.head_width;
        Matrix::spaced(
            &values[(self.row * length * heads + head) * width..],
            length,
            width,
            heads * width,
        )
    }

    fn compact(&self, head: Matrix<'_>, role: usize) -> Vec<f32> {
        let width = self.problem.head_width;
        let mut copy = vec![0.0; self.problem.length(role) * width];
        head.copy_to(&mut copy, width);
        copy
    }

    /// A copy of a head, ready for the product of queries and keys.
    fn turned(&self, role: usize, member: usize) -> Vec<f32> {
        let mut copy = self.compact(self.head(role, member), role);
        self.turn(role, &mut copy, Turn::Forward);
        copy
    }

    /// Undoes the rotation of a head's gradient, and copies it to `destination`. The forward pass
    /// stores its output in the role `VALUES`, which is neither scaled nor rotated.
    fn store(&self, role: usize, head: &mut [f32], destination: &mut HeadRows<'_>) {
        self.turn(role, head, Turn::Back);
        for (token, row) in head.chunks(self.problem.head_width).enumerate() {
            cache::fetch_all(destination.get(token + cache::ROWS_AHEAD).map_or(&[], |later| later));
            destination[token].copy_from_slice(row);
        }
    }

    /// Scales and rotates queries, rotates keys, and leaves values as they are.
    fn turn(&self, role: usize, head: &mut [f32], turn: Turn) {
        let rotary = if role == VALUES { None } else { self.problem.settings.rotary.as_ref() };
        vectorised!({
            if role == QUERIES {
                math::scale(head, self.problem.scale() as f32);
            }
            if let Some(rotary) = rotary {
                let positions = self.problem.first_position(role)..;
                for (position, row) in positions.zip(head.chunks_mut(self.problem.head_width)) {
                    turn_head(rotary, row, position, turn);
                }
            }
        });
    }
}

fn packed(matrix: Matrix<'_>) -> Packed {
    let mut packed = Packed::default();
    packed.pack(matrix);
    packed
}
