use candle_core::{D, DType, Result, Shape, Tensor, bail};

use crate::graph::{Forward, Gradients, Pass};
use crate::index_role::Role;
use crate::indices::Indices;
use crate::operation::{Backend, Operation, Plain, apply};
use crate::softmax;
use crate::tensors::{as_rows, wide_type, widen, width_of};

const NAME: &str = "cross-entropy";

/// The mean of the [`cross_entropies`] that the mask keeps: a scalar, which is 0 if it keeps none.
///
/// Where the logits come from a linear layer, [`Linear::cross_entropy`](crate::Linear::cross_entropy)
/// takes less memory.
pub fn cross_entropy(logits: &Tensor, labels: &Tensor, mask: Option<&Tensor>) -> Result<Tensor> {
    let loss = CrossEntropy::new(logits, width_of(NAME, logits)?, labels, mask)?;
    apply(loss, &[logits], Shape::from(()))
}

/// The negative log-likelihood of each label, in `f32` at least.
///
/// `logits` have the shape of the labels and a last axis of classes. Where `mask` is 0 the result
/// is 0, whatever the label and the logits are.
pub fn cross_entropies(logits: &Tensor, labels: &Tensor, mask: Option<&Tensor>) -> Result<Tensor> {
    let loss = CrossEntropy::new(logits, width_of(NAME, logits)?, labels, mask)?;
    apply(CrossEntropy { is_mean: false, ..loss }, &[logits], labels.shape().clone())
}

pub(crate) struct CrossEntropy {
    pub(crate) classes: usize,
    /// One for each row of logits.
    pub(crate) labels: Indices,
    /// Whether it gives the mean loss, or else each row's loss.
    pub(crate) is_mean: bool,
}

impl CrossEntropy {
    /// The mean loss. `rows` has a row for each label, which holds either its logits or the input
    /// that they will be made from.
    pub(crate) fn new(
        rows: &Tensor,
        classes: usize,
        labels: &Tensor,
        mask: Option<&Tensor>,
    ) -> Result<Self> {
        let leading = &rows.dims()[..rows.rank() - 1];
        if let Some(other) = [labels].into_iter().chain(mask).find(|other| other.dims() != leading)
        {
            bail!(
                "{NAME}: logits of shape {:?} do not fit labels or a mask of {:?}",
                [leading, &[classes]].concat(),
                other.shape()
            );
        }
        let labels = Indices::new(Role::Labels, labels, mask, classes, rows)?;
        Ok(Self { classes, labels, is_mean: true })
    }
}

impl Operation for CrossEntropy {
    fn name(&self) -> &'static str {
        NAME
    }

    fn output_type(&self, input: DType) -> DType {
        wide_type(input)
    }
}

impl Backend<Plain> for CrossEntropy {
    fn forward(&self, _: &Plain, inputs: &[Tensor]) -> Result<Forward> {
        Ok(Forward::new(self.plain_loss(&inputs[0])?).saving(inputs))
    }

    fn backward(&self, _: &Plain, pass: &Pass<'_>) -> Result<Gradients> {
        Ok(vec![Some(self.plain_logit_gradient(&pass.saved[0], pass.gradient()?)?)])
    }
}

impl CrossEntropy {
    pub(crate) fn plain_loss(&self, logits: &Tensor) -> Result<Tensor> {
        let (labels, is_kept) = self.label_column()?;
        let logits = widen(&as_rows(logits)?)?;
        let shifted = logits.broadcast_sub(&logits.max_keepdim(D::Minus1)?)?;
        let log_totals = shifted.exp()?.sum_keepdim(D::Minus1)?.log()?;
        let losses = zero_unless(&is_kept, &(log_totals - shifted.gather(&labels, 1)?)?)?;
        if self.is_mean {
            return losses.sum_all()? / divisor(&is_kept, losses.dtype())?;
        }
        Ok(losses)
    }

    pub(crate) fn plain_logit_gradient(
        &self,
        logits: &Tensor,
        gradient: &Tensor,
    ) -> Result<Tensor> {
        let (labels, is_kept) = self.label_column()?;
        let likelihoods = softmax::plain_weights(&as_rows(logits)?)?;
        let minus_ones = labels.ones_like()?.to_dtype(likelihoods.dtype())?.neg()?;
        let errors = likelihoods.scatter_add(&labels, &minus_ones, 1)?;
        let factors = if self.is_mean {
            (gradient / divisor(&is_kept, gradient.dtype())?)?
        } else {
            gradient.reshape(labels.shape())?
        };
        zero_unless(&is_kept, &errors.broadcast_mul(&factors)?)
    }

    /// The labels, which are 0 where they are masked, and whether each is kept.
    fn label_column(&self) -> Result<(Tensor, Tensor)> {
        let labels = self.labels.values.unsqueeze(1)?;
        let is_kept = labels.ne(Indices::MASKED)?;
        Ok((zero_unless(&is_kept, &labels)?, is_kept))
    }
}

fn zero_unless(is_kept: &Tensor, rows: &Tensor) -> Result<Tensor> {
    is_kept.broadcast_as(rows.shape())?.where_cond(rows, &rows.zeros_like()?)
}

/// The number of kept rows, or 1 if there is none.
fn divisor(is_kept: &Tensor, dtype: DType) -> Result<Tensor> {
    is_kept.to_dtype(dtype)?.sum_all()?.maximum(1.0)
}
