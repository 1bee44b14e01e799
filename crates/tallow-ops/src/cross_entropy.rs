use candle_core::{D, DType, Result, Tensor, bail};

use crate::cpu::{math, threads, vectorised};
use crate::operation::{
    Operation, Pass, apply, as_rows, check_same_device, flat_indices, indices_below, wide_type,
    widen, width_of,
};

const NAME: &str = "cross-entropy";

/// The mean of the [`cross_entropies`] that the mask keeps: a scalar, which is 0 if it keeps none.
pub fn cross_entropy(logits: &Tensor, labels: &Tensor, mask: Option<&Tensor>) -> Result<Tensor> {
    let sum = cross_entropies(logits, labels, mask)?.sum_all()?;
    match mask {
        Some(mask) => &sum / mask.ne(0.0)?.to_dtype(sum.dtype())?.sum_all()?.maximum(1.0)?,
        None => sum / labels.elem_count().max(1) as f64,
    }
}

/// The negative log-likelihood of each label, in `f32` at least.
///
/// `logits` have the shape of the labels and a last axis of classes. Where `mask` is 0 the result
/// is 0, whatever the label and the logits are.
pub fn cross_entropies(logits: &Tensor, labels: &Tensor, mask: Option<&Tensor>) -> Result<Tensor> {
    let classes = width_of(NAME, logits)?;
    for other in [labels].into_iter().chain(mask) {
        check_same_device(NAME, logits, other)?;
        if other.dims() != &logits.dims()[..logits.rank() - 1] {
            bail!(
                "{NAME}: logits of shape {:?} do not fit labels or a mask of {:?}",
                logits.shape(),
                other.shape()
            );
        }
    }
    apply(CrossEntropy::new(classes, labels, mask)?, &[logits], labels.shape().clone())
}

struct CrossEntropy {
    classes: usize,
    /// Flat, and 0 where they are masked.
    labels: Tensor,
    is_kept: Tensor,
    /// On the CPU, each row's label unless it is masked.
    targets: Vec<Option<usize>>,
}

impl CrossEntropy {
    fn new(classes: usize, labels: &Tensor, mask: Option<&Tensor>) -> Result<Self> {
        let labels = flat_indices(NAME, "labels", labels)?;
        let is_kept = match mask {
            Some(mask) => mask.detach().flatten_all()?.ne(0.0)?,
            None => Tensor::ones(labels.shape(), DType::U8, labels.device())?,
        };
        let labels = is_kept.where_cond(&labels, &labels.zeros_like()?)?;
        let numbers = indices_below(NAME, "labels", &labels, classes)?;
        let flags: Vec<u8> = if numbers.is_empty() { Vec::new() } else { is_kept.to_vec1()? };
        let targets =
            numbers.into_iter().zip(flags).map(|(label, kept)| (kept != 0).then_some(label));
        Ok(Self { classes, labels, is_kept, targets: targets.collect() })
    }

    /// Rows with zeros where they are masked.
    fn kept(&self, rows: &Tensor) -> Result<Tensor> {
        let is_kept = self.is_kept.unsqueeze(1)?.broadcast_as(rows.shape())?;
        is_kept.where_cond(rows, &rows.zeros_like()?)
    }
}

impl Operation for CrossEntropy {
    fn name(&self) -> &'static str {
        NAME
    }

    fn output_type(&self, input: DType) -> DType {
        wide_type(input)
    }

    fn fused(&self, inputs: &[&[f32]]) -> Vec<f32> {
        let classes = self.classes;
        threads::fill(self.targets.len(), threads::TASK.div_ceil(classes), |first, losses| {
            let mut scratch = vec![0.0; classes];
            vectorised!(for (row, loss) in (first..).zip(losses) {
                let Some(label) = self.targets[row] else { continue };
                let logits = &inputs[0][row * classes..][..classes];
                scratch.copy_from_slice(logits);
                let (shift, total) = math::exponentiate(&mut scratch);
                *loss = shift - logits[label] + total.ln();
            });
        })
    }

    fn fused_backward(&self, pass: &Pass<'_, &[f32]>) -> Vec<Option<Vec<f32>>> {
        let classes = self.classes;
        let logits = pass.inputs[0];
        let of_logits = threads::fill(logits.len(), threads::rows_task(classes), |start, rows| {
            vectorised!(for (row, values) in (start / classes..).zip(rows.chunks_mut(classes)) {
                let Some(label) = self.targets[row] else { continue };
                values.copy_from_slice(&logits[row * classes..][..classes]);
                let (_, total) = math::exponentiate(values);
                values[label] -= total;
                math::scale(values, pass.gradient[row] / total);
            });
        });
        vec![Some(of_logits)]
    }

    fn plain(&self, inputs: &[Tensor]) -> Result<Tensor> {
        let logits = widen(&as_rows(&inputs[0])?)?;
        let shifted = logits.broadcast_sub(&logits.max_keepdim(D::Minus1)?)?;
        let of_labels = shifted.gather(&self.labels.unsqueeze(1)?, 1)?;
        self.kept(&(shifted.exp()?.sum_keepdim(D::Minus1)?.log()? - of_labels)?)
    }

    fn plain_backward(&self, pass: &Pass<'_, &Tensor>) -> Result<Vec<Option<Tensor>>> {
        let likelihoods = candle_nn::ops::softmax_last_dim(&widen(&as_rows(pass.inputs[0])?)?)?;
        let classes = Tensor::arange(0, self.classes as i64, self.labels.device())?;
        let is_label = self.labels.to_dtype(DType::I64)?.unsqueeze(1)?.broadcast_eq(&classes)?;
        let errors = (&likelihoods - is_label.to_dtype(likelihoods.dtype())?)?;
        let of_logits = errors.broadcast_mul(&pass.gradient.flatten_all()?.unsqueeze(1)?)?;
        Ok(vec![Some(self.kept(&of_logits)?)])
    }
}
