//! AdamW and the average on `weight` and `bias`, along `weight.gradients` and `bias.gradients`.

use anyhow::Result;
use candle_core::backprop::GradStore;
use candle_core::{DType, Var};
use serde::Deserialize;
use tallow_train::{Accumulator, Ema, FusedAdamW, Parameters, Schedule};

use crate::Tensors;

const NAMES: [&str; 2] = ["weight", "bias"];

#[derive(Deserialize)]
pub struct Case {
    is_cosine: bool,
    peak: f64,
    floor: f64,
    warm_up: u64,
    steps: u64,
    batches_in_a_step: usize,
    weight_decay: f64,
    max_norm: f64,
    ema_decay: f64,
}

impl Case {
    /// Gives each parameter, and its average as `NAME.ema`.
    pub fn run(&self, given: &Tensors) -> Result<Tensors> {
        let variable = |name: &str| Ok((name.to_owned(), Var::from_tensor(&given[name])?));
        let parameters =
            Parameters::from_vars(NAMES.map(variable).into_iter().collect::<Result<Vec<_>>>()?);
        let mut optimizer = self.optimizer(&parameters)?;
        let mut accumulator = Accumulator::new(&parameters, self.batches_in_a_step)?;
        let mut ema = Ema::new(&parameters, self.ema_decay)?;
        for batch in 0..self.steps as usize * self.batches_in_a_step {
            let mut gradients = GradStore::default();
            for (name, var) in parameters.named() {
                gradients.insert(&var, given[&format!("{name}.gradients")].get(batch)?);
            }
            if let Some((gradients, _)) = accumulator.add(&gradients, 1.0)? {
                optimizer.step(&gradients)?;
                ema.update()?;
            }
        }
        let averages = ema.builder(DType::F32, given[NAMES[0]].device());
        let mut found = Tensors::new();
        for (name, var) in parameters.named() {
            found.insert(format!("{name}.ema"), averages.get(var.shape(), &name)?);
            found.insert(name, var.into_inner());
        }
        Ok(found)
    }

    fn optimizer(&self, parameters: &Parameters) -> Result<FusedAdamW> {
        let falling = if self.is_cosine { Schedule::cosine } else { Schedule::linear };
        let schedule =
            falling(self.peak, self.steps).with_warm_up(self.warm_up).with_floor(self.floor);
        Ok(FusedAdamW::new(parameters, schedule)?
            .with_weight_decay(self.weight_decay)
            .without_decay(|name, _| name == "bias")
            .with_max_norm(self.max_norm))
    }
}
