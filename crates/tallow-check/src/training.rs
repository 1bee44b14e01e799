//! The one training loop, and what a suite gives it.

use anyhow::{Result, ensure};
use candle_core::backprop::GradStore;
use candle_core::{DType, Device, Tensor};
use candle_nn::{Optimizer, VarBuilder};
use tallow_loader::{Dataset, Loader};
use tallow_train::{AdamW, Parameters};

use crate::ranks::Ranks;

/// A suite's data and its small reference model.
pub(crate) trait Task {
    type Data: Dataset<Batch: PartialEq, Error: Into<anyhow::Error>>;
    type Model;

    /// What [`Loss::units`] counts.
    const UNIT: &str;
    const LEARNING_RATE: f64;

    fn data(&self) -> &Data<Self::Data>;
    /// How long it trains unless told otherwise.
    fn steps(&self) -> u64;
    /// The model, and how it was fitted to the data.
    fn describe(&self) -> String;
    fn model(&self, builder: VarBuilder<'_>) -> candle_core::Result<Self::Model>;
    fn loss(&self, model: &Self::Model, batch: &Batch<Self>, device: &Device) -> Result<Loss>;
}

pub(crate) type Batch<T> = <<T as Task>::Data as Dataset>::Batch;

pub(crate) struct Data<D> {
    pub(crate) train: Loader<D>,
    pub(crate) held_out: Option<Loader<D>>,
    /// Synthetic data follows a rule, so there the held-out loss must fall.
    pub(crate) is_synthetic: bool,
}

pub(crate) struct Loss {
    /// The mean over the units, a scalar on the device.
    pub(crate) mean: Tensor,
    pub(crate) units: u64,
}

impl Loss {
    /// The mean of `errors` over its first `real_rows`, each of which counts for `units_in_a_row`.
    pub(crate) fn over_real_rows(
        errors: &Tensor,
        real_rows: usize,
        units_in_a_row: usize,
    ) -> Result<Self> {
        // A batch of filler alone still needs a gradient, of zero, for every parameter.
        let mean = (errors.narrow(0, 0, real_rows.max(1))?.mean_all()? * f64::from(real_rows > 0))?;
        Ok(Self { mean, units: (real_rows * units_in_a_row) as u64 })
    }
}

pub(crate) struct Trainer<'a, T: Task> {
    task: &'a T,
    device: Device,
    pub(crate) parameters: Parameters,
    model: T::Model,
    pub(crate) optimizer: AdamW,
}

impl<'a, T: Task> Trainer<'a, T> {
    pub(crate) fn new(task: &'a T, device: &Device) -> Result<Self> {
        Self::seeded(task, device, task.data().train.config().seed)
    }

    pub(crate) fn seeded(task: &'a T, device: &Device, seed: u64) -> Result<Self> {
        let parameters = Parameters::new(seed);
        let model = task.model(parameters.builder(DType::F32, device))?;
        let optimizer = AdamW::new_lr(parameters.vars(), T::LEARNING_RATE)?;
        Ok(Self { task, device: device.clone(), parameters, model, optimizer })
    }

    pub(crate) fn gradients(&self, batch: &Batch<T>) -> Result<(Loss, GradStore)> {
        let loss = self.task.loss(&self.model, batch, &self.device)?;
        let gradients = loss.mean.backward()?;
        Ok((Loss { mean: loss.mean.detach(), ..loss }, gradients))
    }

    /// One update. Nothing in it waits for the device.
    pub(crate) fn step(&mut self, batch: &Batch<T>) -> Result<Loss> {
        let (loss, gradients) = self.gradients(batch)?;
        self.optimizer.step(&gradients)?;
        Ok(loss)
    }

    /// One update from every rank's batch. The loss is that of all their units.
    pub(crate) fn step_together(&mut self, batch: &Batch<T>, ranks: &Ranks) -> Result<Loss> {
        if ranks.count() == 1 {
            return self.step(batch);
        }
        let (loss, mut gradients) = self.gradients(batch)?;
        let (mean, units) = (f64::from(loss.mean.to_scalar::<f32>()?), loss.units as f64);
        let (mean, units_on_a_rank) = ranks.together(|group| {
            group.average_gradients(&self.parameters, &mut gradients, units)?;
            Ok((group.mean(mean * units, units)?, group.mean(units, 1.0)?))
        })?;
        self.optimizer.step(&gradients)?;
        let units = (units_on_a_rank * ranks.count() as f64).round() as u64;
        Ok(Loss {
            mean: Tensor::new(if units == 0 { 0.0 } else { mean as f32 }, &self.device)?,
            units,
        })
    }

    /// The mean loss over the units of all `batches`.
    pub(crate) fn evaluate(&self, batches: &[Batch<T>]) -> Result<f64> {
        let (mut sum, mut units) = (0.0, 0);
        for batch in batches {
            let loss = self.task.loss(&self.model, batch, &self.device)?;
            sum += f64::from(loss.mean.to_scalar::<f32>()?) * loss.units as f64;
            units += loss.units;
        }
        ensure!(units > 0, "the batches hold no {} to learn from", T::UNIT);
        Ok(sum / units as f64)
    }
}

/// Up to `count` batches from the start of epoch 0.
pub(crate) fn first_batches<D>(loader: &Loader<D>, count: usize) -> Result<Vec<D::Batch>>
where
    D: Dataset<Error: Into<anyhow::Error>>,
{
    loader.epoch(0).take(count).map(|batch| batch.map_err(Into::into)).collect()
}
