use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use candle_core::backprop::GradStore;
use candle_core::{Tensor, Var};
use candle_nn::ParamsAdamW;
use serde_json::Value;
use tallow_ops::{AdamWParameter, adamw_step};

use crate::moments::{FIRST, KIND, Moments, Settings};
use crate::tensor_file::{Contents, Draft, Named};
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
    may_lack_gradient: BTreeSet<String>,
    schedule: Schedule,
    /// The settings. Their learning rate is unused, since the schedule gives it.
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
            may_lack_gradient: BTreeSet::new(),
            schedule,
            params: ParamsAdamW::default(),
            max_norm: None,
            steps: 0,
        })
    }

    /// The decay rates of the two moments. Default: 0.9 and 0.999.
    pub fn with_betas(mut self, beta1: f64, beta2: f64) -> Self {
        self.params = ParamsAdamW { beta1, beta2, ..self.params };
        self
    }

    /// What is added to the step's denominator. Default: 10⁻⁸.
    pub fn with_eps(mut self, eps: f64) -> Self {
        self.params.eps = eps;
        self
    }

    /// The decoupled weight decay. Default: 0.01.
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

    /// Lets the chosen parameters go without a gradient, such as a head or an expert that only some
    /// batches use. A step that has none for such a parameter leaves it and its moments as they are.
    pub fn with_optional_gradients(mut self, mut is_chosen: impl FnMut(&str) -> bool) -> Self {
        let chosen = self.moments.keys().filter(|name| is_chosen(name));
        self.may_lack_gradient.extend(chosen.cloned());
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

    /// How many steps are done.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The learning rate of the next step.
    pub fn learning_rate(&self) -> f64 {
        self.schedule.rate(self.steps)
    }

    /// Moves the weights, and gives the gradients' norm before clipping: a scalar that stays on the
    /// device. A missing gradient is an error, and then no weight moves, unless the parameter is
    /// frozen or its gradient is [optional](Self::with_optional_gradients).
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
        let norm = adamw_step(&parameters, self.max_norm, &self.params_now(), self.steps + 1)?;
        self.steps += 1;
        Ok(norm)
    }

    /// A [`step`](Self::step) along the gradients of `loss`, from [`tallow_ops::backward`].
    pub fn backward_step(&mut self, loss: &Tensor) -> Result<Tensor, Error> {
        self.step(&tallow_ops::backward(loss)?)
    }

    /// Writes the moments and the step count as one safetensors file, for a loop that does without
    /// [`Checkpoints`](crate::Checkpoints).
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let values = Settings::encode(self.steps, &self.params_now())?;
        Draft::of_state(KIND, self.moments_by_name(), &values).write(path.as_ref())?;
        Ok(())
    }

    /// Takes the moments and the step count that [`save`](Self::save) wrote. If the file does not
    /// fit, nothing is changed.
    ///
    /// A file may number its moments instead of naming them. The numbers are then positions in
    /// [`Parameters::vars`].
    pub fn load(&mut self, path: impl AsRef<Path>) -> Result<(), Error> {
        let contents = Contents::open(path.as_ref())?;
        let settings: Settings = serde_json::from_value(contents.values(KIND)?)
            .map_err(|cause| contents.damaged(cause))?;
        let is_numbered =
            !self.moments.contains_key("0") && contents.info(&format!("0{FIRST}")).is_some();
        let moments =
            if is_numbered { self.moments_by_position()? } else { self.moments_by_name() };
        contents.check_fit(&moments)?;
        contents.copy_into(&moments)?;
        self.steps = settings.steps;
        Ok(())
    }

    fn moments_by_name(&self) -> Named {
        self.moments.iter().flat_map(|(name, moments)| moments.named(name)).collect()
    }

    fn moments_by_position(&self) -> Result<Named, Error> {
        let mut vars = self.parameters.unfrozen();
        vars.retain(|(_, var)| var.dtype().is_float());
        let mut numbered = Named::new();
        for (position, (name, var)) in vars.into_iter().enumerate() {
            let number = position.to_string();
            match self.moments.get(&name) {
                Some(moments) => numbered.extend(moments.named(&number)),
                // The file also has moments for a `BatchNorm`'s statistics, which are thrown away.
                None => numbered.extend(Moments::new(var)?.named(&number)),
            }
        }
        Ok(numbered)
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
                None if self.may_lack_gradient.contains(&name) => {}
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
        for (name, value, range, words) in ranges {
            if !range.contains(&value) {
                return Err(Error::argument(name, format!("must be {words}, not {value}")));
            }
        }
        self.schedule.check()
    }
}

impl State for FusedAdamW {
    fn kind(&self) -> &str {
        KIND
    }

    fn tensors(&self, _: &Parameters) -> Result<Vec<(String, Var)>, StateError> {
        Ok(self.moments_by_name())
    }

    fn values(&self) -> Result<Value, StateError> {
        Ok(Settings::encode(self.steps, &self.params_now())?)
    }

    fn restore(&mut self, values: Value) -> Result<(), StateError> {
        self.steps = serde_json::from_value::<Settings>(values)?.steps;
        Ok(())
    }
}
