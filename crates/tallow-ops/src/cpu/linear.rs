use candle_core::{Result, Tensor};

use super::half_precision::with_floats;
use super::matrix::Matrix;
use super::product::multiply;
use super::slices::flat;
use super::{Cpu, few_rows, math, threads, vectorised};
use crate::graph::{Forward, Gradients, Pass};
use crate::operation::Backend;
use crate::projection::Projection;

impl Backend<Cpu> for Projection {
    fn forward(&self, _: &Cpu, inputs: &[Tensor]) -> Result<Forward> {
        let output = if inputs[0].elem_count() <= few_rows::MOST_ROWS * self.inputs {
            few_rows::project(&inputs[0], &inputs[1], inputs.get(2))?
        } else {
            with_floats(inputs, |all| self.project(all[0], all[1], all.get(2).copied()))?
        };
        Ok(Forward::new(flat(output)?).saving(&inputs[..2]))
    }

    fn backward(&self, _: &Cpu, pass: &Pass<'_>) -> Result<Gradients> {
        with_floats([pass.gradient()?], |all| {
            let gradient = Matrix::new(all[0], self.outputs);
            let bias_gradient = pass.if_wanted(2, || flat(column_sums(all[0], self.outputs)))?;
            let weight_gradient =
                pass.if_wanted(1, || self.times_saved(gradient.transposed(), &pass.saved[0]))?;
            // It comes last, so that it is still in the cache when it is used.
            let x_gradient = pass.if_wanted(0, || self.times_saved(gradient, &pass.saved[1]))?;
            Ok(vec![x_gradient, weight_gradient, bias_gradient])
        })?
    }
}

impl Projection {
    pub(super) fn project(&self, x: &[f32], weight: &[f32], bias: Option<&[f32]>) -> Vec<f32> {
        let weight = Matrix::new(weight, self.inputs);
        multiply(Matrix::new(x, self.inputs), weight.transposed(), bias)
    }

    /// `saved` is the input or the weight.
    fn times_saved(&self, left: Matrix<'_>, saved: &Tensor) -> Result<Tensor> {
        flat(with_floats([saved], |all| multiply(left, Matrix::new(all[0], self.inputs), None))?)
    }
}

pub(super) fn column_sums(rows: &[f32], width: usize) -> Vec<f32> {
    const TASK_ROWS: usize = 64;
    let parts = threads::map(rows.chunks(TASK_ROWS * width), |rows| {
        let mut sums = vec![0.0; width];
        vectorised!(for row in rows.chunks(width) {
            math::add_to(&mut sums, row);
        });
        sums
    });
    threads::sum_in_order(width, parts.iter().map(Vec::as_slice))
}
