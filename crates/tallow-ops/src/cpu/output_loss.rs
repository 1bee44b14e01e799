use candle_core::{Result, Tensor};

use super::cross_entropy::{divisor, mean, replace_by_gradient};
use super::half_precision::with_floats;
use super::linear::column_sums;
use super::matrix::Matrix;
use super::product::{add_product, multiply};
use super::slices::flat;
use super::tile::TILE_ROWS;
use super::{Cpu, math, threads, vectorised};
use crate::graph::{Forward, Gradients, Pass};
use crate::indices::Indices;
use crate::operation::Backend;
use crate::output_loss::OutputLoss;

/// 128 MiB. The weight is packed anew for each chunk, so smaller ones cost time.
const MOST_CHUNK_LOGITS: usize = 32 << 20;

impl Backend<Cpu> for OutputLoss {
    fn forward(&self, _: &Cpu, inputs: &[Tensor]) -> Result<Forward> {
        let labels = self.loss.labels.on_host()?;
        let sums = with_floats(inputs, |inputs| self.sum_over_unmasked(inputs, &labels))?;
        let mut forward = Forward::new(flat(vec![mean(&sums.losses, &labels)])?);
        let gradients = [sums.x_gradient, sums.weight_gradient, sums.bias_gradient];
        for (gradient, is_wanted) in gradients.into_iter().zip(self.wanted) {
            if is_wanted {
                forward.saved.push(flat(gradient)?);
            }
        }
        Ok(forward)
    }

    fn backward(&self, _: &Cpu, pass: &Pass<'_>) -> Result<Gradients> {
        let factor = pass.gradient()?.to_scalar::<f32>()?;
        // The usual factor is 1, and the weight's gradient is too large to copy for nothing.
        self.gradients_from(pass.saved, |gradient| match factor {
            1.0 => Ok(gradient.clone()),
            _ => gradient * f64::from(factor),
        })
    }
}

/// What the chunks so far have given. The gradients are those of the mean loss, and empty unless wanted.
struct Sums {
    losses: Vec<f32>,
    x_gradient: Vec<f32>,
    weight_gradient: Vec<f32>,
    bias_gradient: Vec<f32>,
}

impl OutputLoss {
    /// A masked row adds nothing to the loss or to a gradient, so its logits are never computed.
    fn sum_over_unmasked(&self, inputs: &[&[f32]], labels: &[u32]) -> Sums {
        let rows = Vec::from_iter((0..labels.len()).filter(|&row| labels[row] != Indices::MASKED));
        if rows.len() == labels.len() {
            return self.sum_over_chunks(inputs, labels);
        }
        let width = self.projection.inputs;
        let mut x = Vec::with_capacity(rows.len() * width);
        for row in &rows {
            x.extend_from_slice(&inputs[0][row * width..][..width]);
        }
        let unmasked_inputs = [&[x.as_slice()], &inputs[1..]].concat();
        let unmasked_labels = Vec::from_iter(rows.iter().map(|&row| labels[row]));
        let mut sums = self.sum_over_chunks(&unmasked_inputs, &unmasked_labels);
        if self.wanted[0] {
            let mut all_rows_gradient = threads::zeros(inputs[0].len());
            for (row, gradient) in rows.iter().zip(sums.x_gradient.chunks(width)) {
                all_rows_gradient[row * width..][..width].copy_from_slice(gradient);
            }
            sums.x_gradient = all_rows_gradient;
        }
        sums
    }

    fn sum_over_chunks(&self, inputs: &[&[f32]], labels: &[u32]) -> Sums {
        let width = self.projection.inputs;
        let classes = self.loss.classes;
        let weight = Matrix::new(inputs[1], width);
        let factor = divisor(labels).recip();
        let [wants_x, wants_weight, wants_bias] = self.wanted;
        let length_if = |is_wanted: bool, length: usize| if is_wanted { length } else { 0 };
        // The sums outlive the logits. Allocating them first leaves the logits' memory in one piece
        // once it is freed.
        let mut sums = Sums {
            losses: Vec::with_capacity(labels.len()),
            x_gradient: Vec::with_capacity(length_if(wants_x, inputs[0].len())),
            weight_gradient: threads::zeros(length_if(wants_weight, inputs[1].len())),
            bias_gradient: threads::zeros(length_if(wants_bias, classes)),
        };
        let chunk_rows = self.chunk_rows(MOST_CHUNK_LOGITS, TILE_ROWS);
        for (x, labels) in inputs[0].chunks(chunk_rows * width).zip(labels.chunks(chunk_rows)) {
            let mut logits = self.projection.project(x, inputs[1], inputs.get(2).copied());
            sums.losses.extend(replace_rows_by_gradients(&mut logits, labels, factor));
            let gradient = Matrix::new(&logits, classes);
            if wants_x {
                sums.x_gradient.extend(multiply(gradient, weight, None));
            }
            if wants_weight {
                add_product(
                    gradient.transposed(),
                    Matrix::new(x, width),
                    &mut sums.weight_gradient,
                );
            }
            if wants_bias {
                math::add_to(&mut sums.bias_gradient, &column_sums(&logits, classes));
            }
        }
        sums
    }
}

/// Gives each row's loss.
fn replace_rows_by_gradients(logits: &mut [f32], labels: &[u32], factor: f32) -> Vec<f32> {
    let classes = logits.len() / labels.len();
    let task_rows = threads::TASK.div_ceil(classes);
    let tasks = logits.chunks_mut(task_rows * classes).zip(labels.chunks(task_rows));
    let losses = threads::map(tasks, |(rows, labels)| {
        let mut losses = Vec::with_capacity(labels.len());
        vectorised!(for (row, &label) in rows.chunks_mut(classes).zip(labels) {
            losses.push(replace_by_gradient(row, label, factor));
        });
        losses
    });
    losses.concat()
}
