//! What an AdamW step hands to each back end.

use candle_core::{Tensor, Var};
use candle_nn::ParamsAdamW;

/// Added to the norm that clipping divides by, as in PyTorch.
pub(crate) const CLIPPING_EPS: f64 = 1e-6;

/// One parameter's part in [`adamw_step`](crate::adamw_step). All its tensors have one shape.
#[derive(Clone, Copy, Debug)]
pub struct AdamWParameter<'a> {
    /// Of any float type.
    pub weight: &'a Var,
    /// For a weight in half precision, its copy in `f32`. The step moves the master, and rounds it
    /// into the weight. Wherever the weight differs from the rounded master, it has been set from
    /// outside, and the master first takes the weight's value.
    pub master: Option<&'a Var>,
    /// The first and the second moment. They are in `f32`, or in `f64` if the weight is.
    pub moments: [&'a Var; 2],
    /// Of any float type.
    pub gradient: &'a Tensor,
    /// Whether the weight decay applies to it.
    pub is_decayed: bool,
}

impl AdamWParameter<'_> {
    /// What the step moves: the master, or else the weight.
    pub(crate) fn wide_weight(&self) -> &Var {
        self.master.unwrap_or(self.weight)
    }
}

/// One step's factors, in the order of PyTorch's arithmetic.
pub(crate) struct Update {
    pub(crate) betas: [f64; 2],
    /// The share of a decayed weight that is kept.
    pub(crate) kept: f64,
    pub(crate) rate: f64,
    pub(crate) root_correction: f64,
    pub(crate) eps: f64,
}

impl Update {
    pub(crate) fn new(
        &ParamsAdamW { lr, beta1, beta2, eps, weight_decay }: &ParamsAdamW,
        step: u64,
    ) -> Self {
        let correction = |beta: f64| 1.0 - beta.powf(step as f64);
        Self {
            betas: [beta1, beta2],
            kept: 1.0 - lr * weight_decay,
            rate: lr / correction(beta1),
            root_correction: correction(beta2).sqrt().recip(),
            eps,
        }
    }

    pub(crate) fn kept_share(&self, parameter: &AdamWParameter<'_>) -> f64 {
        if parameter.is_decayed { self.kept } else { 1.0 }
    }
}
