//! AdamW's state: each parameter's moments, the step count and the settings.

use candle_core::{Result, Var};
use candle_nn::ParamsAdamW;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tallow_ops::wide_type;

use crate::Error;

/// The [kind](crate::State::kind) of the optimizer's state.
pub(crate) const KIND: &str = "optimizer";
/// The suffixes of the stored tensors' names. The two moments have PyTorch's suffixes.
pub(crate) const FIRST: &str = ".exp_avg";
pub(crate) const SECOND: &str = ".exp_avg_sq";
pub(crate) const MASTER: &str = ".master";

pub(crate) fn wide_zeros(var: &Var) -> Result<Var> {
    Var::zeros(var.shape(), wide_type(var.dtype()), var.device())
}

#[derive(Debug)]
pub(crate) struct Moments {
    pub(crate) weight: Var,
    pub(crate) first: Var,
    pub(crate) second: Var,
    /// The `f32` copy of a weight in half precision. The weight is this copy, rounded.
    pub(crate) master: Option<Var>,
}

impl Moments {
    pub(crate) fn new(weight: Var) -> Result<Self> {
        let is_narrow = weight.dtype() != wide_type(weight.dtype());
        Ok(Self {
            first: wide_zeros(&weight)?,
            second: wide_zeros(&weight)?,
            master: is_narrow.then(|| wide_zeros(&weight)).transpose()?,
            weight,
        })
    }

    pub(crate) fn named(&self, name: &str) -> Vec<(String, Var)> {
        let mut named = vec![
            (format!("{name}{FIRST}"), self.first.clone()),
            (format!("{name}{SECOND}"), self.second.clone()),
        ];
        if let Some(master) = &self.master {
            named.push((format!("{name}{MASTER}"), master.clone()));
        }
        named
    }
}

/// The step count and the settings, as they are stored.
#[derive(Serialize, Deserialize)]
pub(crate) struct Settings {
    pub(crate) steps: u64,
    lr: f64,
    beta1: f64,
    beta2: f64,
    eps: f64,
    weight_decay: f64,
}

impl Settings {
    pub(crate) fn encode(steps: u64, params: &ParamsAdamW) -> std::result::Result<Value, Error> {
        let &ParamsAdamW { lr, beta1, beta2, eps, weight_decay } = params;
        if ![lr, beta1, beta2, eps, weight_decay].iter().all(|setting| setting.is_finite()) {
            let problem = format!("must be finite to be saved: {params:?}");
            return Err(Error::argument("the optimizer's settings", problem));
        }
        Ok(json!(Self { steps, lr, beta1, beta2, eps, weight_decay }))
    }
}
