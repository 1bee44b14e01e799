use std::collections::{BTreeMap, BTreeSet};

use candle_core::backprop::GradStore;
use candle_core::{Tensor, Var};
use candle_nn::ParamsAdamW;
use serde_json::Value;
use tallow_ops::{AdamWParameter, adamw_step_all};

use crate::moments::{KIND, Moments, Settings};
use crate::{Error, Parameters, Schedule, State, StateError};

/// AdamW with a schedule and clipping, in one pass over each weight. On CUDA a step is a few launches.
///
/// The defaults are PyTorch's. Weights in half precision have a master copy in `f32`. A checkpoint
/// restores the moments and the step count; the settings are always the program's.
#[derive(Debug)]
pub struct FusedAdamW {
    parameters: Parameters,
    moments: BTreeMap<String, Moments>,
    undecayed: BTreeSet<String>,
    schedule: Schedule,
    /// All but the learning rate.
    params: ParamsAdamW,
    max_norm: Option<f64>,
    steps: u64,
}

impl FusedAdamW {
    /// For all the parameters that are not frozen, so the model must be built by now.
    pub fn new(parameters: &Parameters, schedule: Schedule) -> Result<Self, Error> {
        let with_moments = |(name, var)| Ok((name, Moments::new(var)?));
        let moments = parameters.trained().into_iter().map(with_moments);
        let moments = moments.collect::<Result<BTreeMap<_, _>, Error>>()?;
        if moments.is_empty() {
            return Err(Error::argument(
                "the parameters",
                "are all frozen, or the model is not built yet",
            ));
        }
        Ok(Self {
            parameters: parameters.clone(),
            moments,
            undecayed: BTreeSet::new(),
            schedule,
            params: ParamsAdamW::default(),
            max_norm: None,
            steps: 0,
        })
    }

    /// In place of 0.9 and 0.999.
    pub fn with_betas(mut self, beta1: f64, beta2: f64) -> Self {
        self.params = ParamsAdamW { beta1, beta2, ..self.params };
        self
    }

    /// In place of 10⁻⁸.
    pub fn with_eps(mut self, eps: f64) -> Self {
        self.params.eps = eps;
        self
    }

    /// In place of 0.01.
    pub fn with_weight_decay(mut self, weight_decay: f64) -> Self {
        self.params.weight_decay = weight_decay;
        self
    }

    /// Spares the chosen parameters the weight decay. `|_, weight| weight.rank() < 2` chooses the
    /// biases and the norms.
    pub fn without_decay(mut self, mut is_chosen: impl FnMut(&str, &Tensor) -> bool) -> Self {
        let chosen = self.moments.iter().filter(|(name, moments)| is_chosen(name, &moments.weight));
        self.undecayed.extend(chosen.map(|(name, _)| name.clone()));
        self
    }

    /// Scales each step's gradients so that their joint norm is at most this, as PyTorch's
    /// `clip_grad_norm_` does.
    pub fn with_max_norm(mut self, max_norm: f64) -> Self {
        self.max_norm = Some(max_norm);
        self
    }

    /// Keeps the moments and the step count.
    pub fn set_schedule(&mut self, schedule: Schedule) {
        self.schedule = schedule;
    }

    /// How many are done.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// That of the next step.
    pub fn learning_rate(&self) -> f64 {
        self.schedule.rate(self.steps)
    }

    /// Moves the weights, and gives the gradients' norm before clipping: a scalar that stays on the
    /// device. A parameter that has no gradient and is not frozen is an error, and then none moves.
    pub fn step(&mut self, gradients: &GradStore) -> Result<Tensor, Error> {
        self.check_settings()?;
        let found = self.gradients_of_all(gradients)?;
        let parameters = found.iter().map(|(name, gradient)| {
            let Moments { weight, master, first, second } = &self.moments[name];
            let is_decayed = !self.undecayed.contains(name);
            AdamWParameter {
                weight,
                master: master.as_ref(),
                moments: [first, second],
                gradient,
                is_decayed,
            }
        });
        let parameters = Vec::from_iter(parameters);
        let norm = adamw_step_all(&parameters, self.max_norm, &self.params_now(), self.steps + 1)?;
        self.steps += 1;
        Ok(norm)
    }

    fn gradients_of_all<'a>(
        &self,
        gradients: &'a GradStore,
    ) -> Result<Vec<(String, &'a Tensor)>, Error> {
        let trained = self.parameters.trained();
        let mut found = Vec::new();
        let mut missing = Vec::new();
        for (name, var) in trained.iter().cloned() {
            if !self.moments.contains_key(&name) {
                return Err(Error::argument(
                    "the optimizer",
                    format!("was made before the parameter {name}"),
                ));
            }
            match gradients.get(&var) {
                Some(gradient) => found.push((name, gradient)),
                None => missing.push(name),
            }
        }
        if missing.is_empty() {
            Ok(found)
        } else {
            Err(Error::NoGradient { names: missing, trained: trained.len() })
        }
    }

    fn params_now(&self) -> ParamsAdamW {
        ParamsAdamW { lr: self.learning_rate(), ..self.params }
    }

    fn check_settings(&self) -> Result<(), Error> {
        let ParamsAdamW { beta1, beta2, eps, weight_decay, .. } = self.params;
        let ranges = [
            ("beta1", beta1, 0.0..1.0, "from 0 to below 1"),
            ("beta2", beta2, 0.0..1.0, "from 0 to below 1"),
            ("eps", eps, f64::MIN_POSITIVE..f64::INFINITY, "above 0"),
            ("weight_decay", weight_decay, 0.0..f64::INFINITY, "0 or more"),
            ("max_norm", self.max_norm.unwrap_or(1.0), f64::MIN_POSITIVE..f64::INFINITY, "above 0"),
        ];
        match ranges.into_iter().find(|(_, value, range, _)| !range.contains(value)) {
            Some((name, value, _, words)) => {
                Err(Error::argument(name, format!("must be {words}, not {value}")))
            }
            None => self.schedule.check(),
        }
    }
}

impl State for FusedAdamW {
    fn kind(&self) -> &str {
        KIND
    }

    fn tensors(&self, _: &Parameters) -> Result<Vec<(String, Var)>, StateError> {
        Ok(self.moments.iter().flat_map(|(name, moments)| moments.named(name)).collect())
    }

    fn values(&self) -> Result<Value, StateError> {
        Ok(Settings::encode(self.steps, &self.params_now())?)
    }

    fn restore(&mut self, values: Value) -> Result<(), StateError> {
        self.steps = serde_json::from_value::<Settings>(values)?.steps;
        Ok(())
    }
}
