use std::collections::HashMap;
use std::path::Path;

use candle_core::backprop::GradStore;
use candle_core::{Tensor, Var};
use candle_nn::{Optimizer, ParamsAdamW};
use serde_json::Value;

use crate::moments::{KIND, Moments, Settings};
use crate::tensor_file::{Contents, Draft, Named};
use crate::{Error, Parameters, State, StateError};

/// candle's AdamW, with a state that can be saved. [`FusedAdamW`](crate::FusedAdamW) is faster, and
/// notices a missing gradient, which this passes over as candle's does.
///
/// On `f32` and `f64` it equals candle's bit for bit. On half precision it keeps its moments and a
/// master copy of each weight in `f32`.
#[derive(Debug)]
pub struct AdamW {
    moments: Vec<Moments>,
    steps: u64,
    params: ParamsAdamW,
}

impl Optimizer for AdamW {
    type Config = ParamsAdamW;

    fn new(vars: Vec<Var>, params: ParamsAdamW) -> candle_core::Result<Self> {
        let moments = vars.into_iter().filter(|var| var.dtype().is_float()).map(Moments::new);
        Ok(Self { moments: moments.collect::<candle_core::Result<_>>()?, steps: 0, params })
    }

    fn step(&mut self, gradients: &GradStore) -> candle_core::Result<()> {
        self.steps += 1;
        for moments in &self.moments {
            if let Some(gradient) = gradients.get(&moments.weight) {
                moments.update(|weight| self.step_one(weight, moments, gradient))?;
            }
        }
        Ok(())
    }

    fn learning_rate(&self) -> f64 {
        self.params.lr
    }

    fn set_learning_rate(&mut self, lr: f64) {
        self.params.lr = lr;
    }
}

impl AdamW {
    /// With candle's defaults for everything but the learning rate.
    pub fn new_lr(vars: Vec<Var>, lr: f64) -> candle_core::Result<Self> {
        Self::new(vars, ParamsAdamW { lr, ..ParamsAdamW::default() })
    }

    /// The settings.
    pub fn params(&self) -> &ParamsAdamW {
        &self.params
    }

    /// Changes the settings, and keeps the moments.
    pub fn set_params(&mut self, params: ParamsAdamW) {
        self.params = params;
    }

    /// Writes the moments, the step count and the settings as one safetensors file, for a loop
    /// that does without [`Checkpoints`](crate::Checkpoints). Variables go by their place.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let values = Settings::encode(self.steps, &self.params)?;
        Draft::of_state(KIND, self.moments_by_place(), &values).write(path.as_ref()).map(drop)
    }

    /// Takes all that [`save`](Self::save) wrote, or nothing.
    pub fn load(&mut self, path: impl AsRef<Path>) -> Result<(), Error> {
        let contents = Contents::read(path.as_ref(), None)?;
        let settings = serde_json::from_value(contents.values(KIND)?);
        let settings = settings.map_err(|cause| contents.damaged(cause))?;
        let moments = self.moments_by_place();
        contents.check_fit(&moments)?;
        contents.copy_into(&moments)?;
        self.take(&settings);
        Ok(())
    }

    /// The order of the operations decides the rounding, so it is that of candle's own.
    fn step_one(
        &self,
        weight: &Var,
        moments: &Moments,
        gradient: &Tensor,
    ) -> candle_core::Result<()> {
        let ParamsAdamW { lr, beta1, beta2, eps, weight_decay } = self.params;
        let Moments { first, second, .. } = moments;
        let correction =
            |beta: f64| 1.0 / (1.0 - beta.powi(self.steps.try_into().unwrap_or(i32::MAX)));
        let gradient = gradient.to_dtype(weight.dtype())?;
        for (moment, beta, new) in [(first, beta1, &gradient), (second, beta2, &gradient.sqr()?)] {
            moment.set(&((moment.detach() * beta)? + (new * (1.0 - beta))?)?)?;
        }
        let spread = ((second.detach() * correction(beta2))?.sqrt()? + eps)?;
        let direction = ((first.detach() * correction(beta1))? / spread)?;
        weight.set(&((weight.detach() * (1.0 - lr * weight_decay))? - (direction * lr)?)?)
    }

    fn moments_by_place(&self) -> Named {
        let numbered = self.moments.iter().enumerate();
        numbered.flat_map(|(place, moments)| moments.named(&place.to_string())).collect()
    }

    fn take(&mut self, settings: &Settings) {
        self.steps = settings.steps;
        self.params = settings.params();
    }
}

impl State for AdamW {
    fn kind(&self) -> &str {
        KIND
    }

    fn tensors(&self, parameters: &Parameters) -> Result<Named, StateError> {
        let names: HashMap<_, _> =
            parameters.named().into_iter().map(|(name, var)| (var.id(), name)).collect();
        let stranger =
            || Error::argument("an optimizer", "has a variable that is not among the parameters");
        let mut tensors = Vec::new();
        for moments in &self.moments {
            tensors.extend(moments.named(names.get(&moments.weight.id()).ok_or_else(stranger)?));
        }
        Ok(tensors)
    }

    fn values(&self) -> Result<Value, StateError> {
        Ok(Settings::encode(self.steps, &self.params)?)
    }

    fn restore(&mut self, values: Value) -> Result<(), StateError> {
        self.take(&serde_json::from_value(values)?);
        Ok(())
    }
}
