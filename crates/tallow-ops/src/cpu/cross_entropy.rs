use candle_core::{Result, Tensor};

use super::half_precision::with_floats;
use super::slices::flat;
use super::{Cpu, math, threads, vectorised};
use crate::cross_entropy::CrossEntropy;
use crate::graph::{Forward, Gradients, Pass};
use crate::indices::Indices;
use crate::operation::Backend;

impl Backend<Cpu> for CrossEntropy {
    fn forward(&self, _: &Cpu, inputs: &[Tensor]) -> Result<Forward> {
        let labels = self.labels.on_host()?;
        let losses = with_floats(inputs, |inputs| self.losses(inputs[0], &labels))?;
        let output = if self.is_mean { vec![mean(&losses, &labels)] } else { losses };
        Ok(Forward::new(flat(output)?).saving(inputs))
    }

    fn backward(&self, _: &Cpu, pass: &Pass<'_>) -> Result<Gradients> {
        let labels = self.labels.on_host()?;
        let factors = match self.is_mean {
            true => vec![pass.gradient()?.to_scalar::<f32>()? / divisor(&labels); labels.len()],
            false => pass.gradient()?.flatten_all()?.to_vec1()?,
        };
        let gradient =
            with_floats(pass.saved, |saved| self.logit_gradient(saved[0], &labels, &factors))?;
        Ok(vec![Some(flat(gradient)?)])
    }
}

impl CrossEntropy {
    fn losses(&self, logits: &[f32], labels: &[u32]) -> Vec<f32> {
        let classes = self.classes;
        threads::fill(labels.len(), threads::TASK.div_ceil(classes), |first, losses| {
            let mut scratch = vec![0.0; classes];
            vectorised!(for (row, loss) in (first..).zip(losses) {
                if labels[row] != Indices::MASKED {
                    scratch.copy_from_slice(&logits[row * classes..][..classes]);
                    *loss = exponentiate(&mut scratch, labels[row]).loss;
                }
            });
        })
    }

    fn logit_gradient(&self, logits: &[f32], labels: &[u32], factors: &[f32]) -> Vec<f32> {
        let classes = self.classes;
        threads::fill(logits.len(), threads::rows_task(classes), |start, rows| {
            vectorised!(for (row, values) in (start / classes..).zip(rows.chunks_mut(classes)) {
                values.copy_from_slice(&logits[row * classes..][..classes]);
                replace_by_gradient(values, labels[row], factors[row]);
            });
        })
    }
}

struct Exponentiated {
    loss: f32,
    /// The sum of the row's exponentials.
    total: f32,
}

#[inline(always)]
fn exponentiate(logits: &mut [f32], label: u32) -> Exponentiated {
    let label_logit = logits[label as usize];
    let (shift, total) = math::exponentiate(logits);
    Exponentiated { loss: shift - label_logit + total.ln(), total }
}

/// Replaces a row's logits by their gradient times `factor`, and gives the row's loss.
#[inline(always)]
pub(super) fn replace_by_gradient(logits: &mut [f32], label: u32, factor: f32) -> f32 {
    if label == Indices::MASKED {
        logits.fill(0.0);
        return 0.0;
    }
    let Exponentiated { loss, total } = exponentiate(logits, label);
    logits[label as usize] -= total;
    math::scale(logits, factor / total);
    loss
}

/// The number of labels that are not masked, or 1 if there is none.
pub(super) fn divisor(labels: &[u32]) -> f32 {
    labels.iter().filter(|&&label| label != Indices::MASKED).count().max(1) as f32
}

pub(super) fn mean(losses: &[f32], labels: &[u32]) -> f32 {
    losses.iter().copied().map(f64::from).sum::<f64>() as f32 / divisor(labels)
}
