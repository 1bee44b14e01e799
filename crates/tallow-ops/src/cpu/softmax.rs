use candle_core::{Result, Tensor};

use super::half_precision::with_floats;
use super::slices::flat;
use super::{Cpu, math, threads, vectorised};
use crate::graph::{Forward, Gradients, Pass};
use crate::operation::Backend;
use crate::softmax::Softmax;

impl Backend<Cpu> for Softmax {
    fn forward(&self, _: &Cpu, inputs: &[Tensor]) -> Result<Forward> {
        let weights = with_floats(inputs, |inputs| self.weights(inputs[0]))?;
        Ok(Forward::new(flat(weights)?).saving_output(0))
    }

    fn backward(&self, _: &Cpu, pass: &Pass<'_>) -> Result<Gradients> {
        let tensors = [&pass.saved[0], pass.gradient()?];
        let gradient = with_floats(tensors, |all| self.score_gradient(all[0], all[1]))?;
        Ok(vec![Some(flat(gradient)?)])
    }
}

impl Softmax {
    fn weights(&self, scores: &[f32]) -> Vec<f32> {
        threads::fill(scores.len(), threads::rows_task(self.width), |start, rows| {
            rows.copy_from_slice(&scores[start..start + rows.len()]);
            vectorised!(for row in rows.chunks_mut(self.width) {
                math::softmax(row);
            });
        })
    }

    fn score_gradient(&self, weights: &[f32], gradient: &[f32]) -> Vec<f32> {
        threads::fill(weights.len(), threads::rows_task(self.width), |start, rows| {
            rows.copy_from_slice(&gradient[start..start + rows.len()]);
            let weights = weights[start..].chunks(self.width);
            vectorised!(for (row, weights) in rows.chunks_mut(self.width).zip(weights) {
                math::softmax_backward(row, weights);
            });
        })
    }
}
