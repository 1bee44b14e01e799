use candle_core::{Result, Tensor};

use super::half_precision::with_floats;
use super::slices::flat;
use super::{Cpu, math, threads, vectorised};
use crate::graph::{Forward, Gradients, Pass};
use crate::norm::{Norm, NormInputs};
use crate::operation::Backend;

const LEAST_BACKWARD_TASK_ROWS: usize = 32;

impl Backend<Cpu> for Norm {
    fn forward(&self, _: &Cpu, inputs: &[Tensor]) -> Result<Forward> {
        let (normalised, sum) = with_floats(inputs, |inputs| self.outputs(&self.named(inputs)))?;
        let sum = sum.map(flat).transpose()?;
        Ok(self.forward_giving(flat(normalised)?, sum, &self.named(inputs), None))
    }

    fn backward(&self, _: &Cpu, pass: &Pass<'_>) -> Result<Gradients> {
        let task = threads::rows_task(self.width).max(LEAST_BACKWARD_TASK_ROWS * self.width);
        let tensors = pass.saved.iter().chain(pass.gradients.iter().flatten());
        let (rows_gradient, parts) = with_floats(tensors, |all| {
            let given = Given {
                weight: all[0],
                rows: all[1],
                gradient: all[2],
                sum_gradient: all.get(3).copied(),
            };
            threads::fill_and_collect(given.rows.len(), task, |start, rows| {
                vectorised!(self.backward_rows(&given, start, rows))
            })
        })?;
        let weight = threads::sum_in_order(self.width, parts.iter().map(|part| &part.weight[..]));
        let bias = threads::sum_in_order(self.width, parts.iter().map(|part| &part.bias[..]));
        Ok(self.gradients(flat(rows_gradient)?, flat(weight)?, flat(bias)?))
    }
}

/// What the backward pass reads.
struct Given<'a> {
    weight: &'a [f32],
    rows: &'a [f32],
    gradient: &'a [f32],
    sum_gradient: Option<&'a [f32]>,
}

/// Some rows' part of the weight's and the bias's gradients.
struct Part {
    weight: Vec<f32>,
    bias: Vec<f32>,
}

impl Norm {
    /// The normalised rows and, with a branch, the sum.
    fn outputs(&self, inputs: &NormInputs<&[f32]>) -> (Vec<f32>, Option<Vec<f32>>) {
        let task = threads::rows_task(self.width);
        let sum = inputs.branch.map(|branch| {
            threads::fill(branch.len(), task, |start, sums| {
                let terms = inputs.x[start..].iter().zip(&branch[start..]);
                vectorised!(for (sum, (x, branch)) in sums.iter_mut().zip(terms) {
                    *sum = x + branch;
                });
            })
        });
        let x = sum.as_deref().unwrap_or(inputs.x);
        let bias = inputs.bias.unwrap_or_default();
        let normalised = threads::fill(x.len(), task, |start, rows| {
            vectorised!(self.forward_rows(&x[start..], inputs.weight, bias, rows));
        });
        (normalised, sum)
    }

    /// Gives the factor that it scaled by.
    #[inline(always)]
    fn normalise(&self, x: &[f32], normalised: &mut [f32]) -> f32 {
        let count = self.width as f32;
        let mean = if self.is_centred { math::sum(x) / count } else { 0.0 };
        let factor = (math::squares_around(x, mean) / count + self.eps as f32).sqrt().recip();
        for (normalised, x) in normalised.iter_mut().zip(x) {
            *normalised = (x - mean) * factor;
        }
        factor
    }

    #[inline(always)]
    fn forward_rows(&self, x: &[f32], weight: &[f32], bias: &[f32], rows: &mut [f32]) {
        for (row, x) in rows.chunks_mut(self.width).zip(x.chunks(self.width)) {
            self.normalise(x, row);
            row.iter_mut().zip(weight).for_each(|(value, weight)| *value *= weight);
            math::add_to(row, bias);
        }
    }

    /// Writes the gradient of the rows from number `start` on.
    #[inline(always)]
    fn backward_rows(&self, given: &Given<'_>, start: usize, rows: &mut [f32]) -> Part {
        let width = self.width;
        let mut normalised = vec![0.0; width];
        let mut part = Part { weight: vec![0.0; width], bias: vec![0.0; width] };
        for (row, start) in rows.chunks_mut(width).zip((start..).step_by(width)) {
            let gradient = &given.gradient[start..][..width];
            let factor = self.normalise(&given.rows[start..][..width], &mut normalised);
            math::add_to(&mut part.bias, gradient);
            for ((sum, gradient), normalised) in
                part.weight.iter_mut().zip(gradient).zip(&normalised)
            {
                *sum += gradient * normalised;
            }
            for ((value, gradient), weight) in row.iter_mut().zip(gradient).zip(given.weight) {
                *value = gradient * weight;
            }
            let mean = if self.is_centred { math::sum(row) / width as f32 } else { 0.0 };
            let along = math::dot(row, &normalised) / width as f32;
            for (value, normalised) in row.iter_mut().zip(&normalised) {
                *value = (*value - mean - normalised * along) * factor;
            }
            if let Some(sum_gradient) = given.sum_gradient {
                math::add_to(row, &sum_gradient[start..]);
            }
        }
        part
    }
}
