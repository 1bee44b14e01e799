//! Attention's forward pass for a few queries, as in decoding. It reads the keys and values where they
//! lie, since packing them would take longer than the products.
//!
//! A task is one token's queries for one key head.

use candle_core::{Result, Tensor};

use super::attention_mask::{Mask, Segments};
use super::dots::dots;
use super::half_precision::with_floats;
use super::matrix::Matrix;
use super::{math, threads, vectorised};
use crate::attention::problem::{KEYS, Problem, QUERIES, VALUES};

const MOST_QUERIES: usize = 4;

/// Rotary positions rule this path out, since keys that have yet to be rotated need a copy anyway.
pub(super) fn suits(problem: &Problem) -> bool {
    problem.queries <= MOST_QUERIES && problem.settings.rotary.is_none()
}

pub(super) fn forward(
    problem: &Problem,
    segments: Option<&Segments>,
    inputs: &[Tensor],
) -> Result<Vec<f32>> {
    // The filled part of a cache is contiguous within each row of the batch, but not across them.
    let mut rows = Vec::new();
    for row in 0..problem.batch {
        for role in [QUERIES, KEYS, VALUES] {
            rows.push(problem.view(role, inputs)?.get(row)?);
        }
    }
    let masks = Vec::from_iter((0..problem.batch).map(|row| Mask::new(problem, segments, row)));
    let kv_heads = problem.settings.kv_heads;
    let task_numbers = problem.group() * problem.head_width;
    let numbers = problem.batch * problem.queries * kv_heads * task_numbers;
    with_floats(&rows, |rows| {
        threads::fill(numbers, task_numbers, |start, output| {
            let token = start / task_numbers / kv_heads;
            let row = token / problem.queries;
            let task = Task {
                problem,
                inputs: &rows[3 * row..],
                mask: &masks[row],
                query: token % problem.queries,
                key_head: start / task_numbers % kv_heads,
            };
            task.attend(output);
        })
    })
}

struct Task<'a> {
    problem: &'a Problem,
    /// The queries, the keys and the values of one row of the batch.
    inputs: &'a [&'a [f32]],
    mask: &'a Mask<'a>,
    query: usize,
    key_head: usize,
}

impl Task<'_> {
    /// `output` holds zeros.
    fn attend(&self, output: &mut [f32]) {
        let seen = self.mask.keys_of(&(self.query..self.query + 1));
        if seen.is_empty() {
            return;
        }
        let width = self.problem.head_width;
        let kv_heads = self.problem.settings.kv_heads;
        let first_number = (self.query * kv_heads + self.key_head) * output.len();
        let queries = Matrix::new(&self.inputs[QUERIES][first_number..][..output.len()], width);
        let [keys, values] = [KEYS, VALUES].map(|role| {
            let head = self.key_head * width..(self.key_head + 1) * width;
            Matrix::new(self.inputs[role], kv_heads * width).part(seen.clone(), head)
        });

        let mut weights = vec![0.0; queries.rows * seen.len()];
        dots(queries, keys, &mut weights);
        let heads = weights.chunks_mut(seen.len()).zip(output.chunks_mut(width));
        vectorised!(for (scores, output) in heads {
            math::scale(scores, self.problem.scale() as f32);
            self.mask.hide(self.query, seen.start, scores);
            math::softmax(scores);
            add_weighted_rows(output, scores, values);
        });
    }
}

#[inline(always)]
fn add_weighted_rows(sums: &mut [f32], weights: &[f32], rows: Matrix<'_>) {
    /// So many sums stay in registers while the rows go by.
    const RUN: usize = 64;
    let (runs, rest) = sums.as_chunks_mut::<RUN>();
    let rest_start = runs.len() * RUN;
    for (start, run) in (0..).step_by(RUN).zip(runs) {
        let mut held = *run;
        for (row, &weight) in weights.iter().enumerate() {
            math::add_scaled(&mut held, &rows.row(row)[start..][..RUN], weight);
        }
        *run = held;
    }
    if !rest.is_empty() {
        for (row, &weight) in weights.iter().enumerate() {
            math::add_scaled(rest, &rows.row(row)[rest_start..], weight);
        }
    }
}
