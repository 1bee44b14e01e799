//! The one training loop, and what a suite gives it.

use anyhow::{Result, ensure};
use candle_core::backprop::GradStore;
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use tallow_loader::{Dataset, Loader, Mapped, OnDevice, ToDevice};
use tallow_train::{FusedAdamW, Parameters, Schedule};

use crate::ranks::Ranks;

/// Goes up with any change to a suite's model or training that changes its losses, so that
/// `baseline` compares only like with like.
pub(crate) const MODEL_VERSION: u32 = 2;

const MAX_GRADIENT_NORM: f64 = 1.0;

/// A suite's data and its small reference model.
pub(crate) trait Task {
    type Data: Dataset<Batch: PartialEq + ToDevice, Error: Into<anyhow::Error>>;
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
    fn loss(&self, model: &Self::Model, batch: &Batch<Self>) -> Result<Loss>;
}

/// One of a task's batches, on the device.
pub(crate) type Batch<T> = OnDevice<<<T as Task>::Data as Dataset>::Batch>;

pub(crate) struct Data<D> {
    pub(crate) train: Loader<D>,
    pub(crate) held_out: Option<Loader<D>>,
    /// Synthetic data follows a rule, so there the held-out loss must fall.
    pub(crate) is_synthetic: bool,
}

impl<D: Dataset> Data<D> {
    /// Has the loaders' workers make each batch into what a model takes.
    pub(crate) fn map<B: Send + 'static>(
        self,
        change: impl Fn(D::Batch) -> B + Copy + Send + Sync + 'static,
    ) -> Data<Mapped<D, B>> {
        let map = |loader: Loader<D>| loader.map(move |batch, _| Ok(change(batch)));
        Data {
            train: map(self.train),
            held_out: self.held_out.map(map),
            is_synthetic: self.is_synthetic,
        }
    }
}

pub(crate) struct Loss {
    /// The mean over the units, an `f32` scalar on the device.
    pub(crate) mean: Tensor,
    pub(crate) units: u64,
}

impl Loss {
    /// The mean squared error over the first `real_rows`, each of which counts for `units_in_a_row`.
    pub(crate) fn squared_error(
        predicted: &Tensor,
        target: &Tensor,
        real_rows: usize,
        units_in_a_row: usize,
    ) -> Result<Self> {
        let errors = (predicted.to_dtype(DType::F32)? - target)?.sqr()?;
        // A batch of filler alone still needs a gradient, of zero, for every parameter.
        let mean = (errors.narrow(0, 0, real_rows.max(1))?.mean_all()? * f64::from(real_rows > 0))?;
        Ok(Self { mean, units: (real_rows * units_in_a_row) as u64 })
    }
}

pub(crate) struct Trainer<'a, T: Task> {
    task: &'a T,
    pub(crate) parameters: Parameters,
    model: T::Model,
    pub(crate) optimizer: FusedAdamW,
}

impl<'a, T: Task> Trainer<'a, T> {
    pub(crate) fn new(task: &'a T, dtype: DType, device: &Device) -> Result<Self> {
        Self::seeded(task, dtype, device, task.data().train.config().seed)
    }

    pub(crate) fn seeded(task: &'a T, dtype: DType, device: &Device, seed: u64) -> Result<Self> {
        let parameters = Parameters::new(seed);
        let model = task.model(parameters.builder(dtype, device))?;
        let optimizer = FusedAdamW::new(&parameters, Schedule::constant(T::LEARNING_RATE))?
            .with_max_norm(MAX_GRADIENT_NORM);
        Ok(Self { task, parameters, model, optimizer })
    }

    pub(crate) fn gradients(&self, batch: &Batch<T>) -> Result<(Loss, GradStore)> {
        let loss = self.task.loss(&self.model, batch)?;
        let gradients = tallow_ops::backward(&loss.mean)?;
        Ok((Loss { mean: loss.mean.detach(), ..loss }, gradients))
    }

    /// One update. Nothing in it waits for the device.
    pub(crate) fn step(&mut self, batch: &Batch<T>) -> Result<Loss> {
        let (loss, gradients) = self.gradients(batch)?;
        self.optimizer.step(&gradients)?;
        Ok(loss)
    }

    /// One update from every rank's batch. The loss is that of all their units. It waits for the
    /// device only where the ranks sum in host memory.
    pub(crate) fn step_together(&mut self, batch: &Batch<T>, ranks: &Ranks) -> Result<Loss> {
        if ranks.count() == 1 {
            return self.step(batch);
        }
        let (own, mut gradients) = self.gradients(batch)?;
        let own_units = own.units as f64;
        let loss = ranks.together(|group| {
            group.average_gradients(&self.parameters, &mut gradients, own_units)?;
            let units = (group.mean(own_units, 1.0)? * ranks.count() as f64).round();
            let mean = group.sum(&own.mean.affine(own_units / units.max(1.0), 0.0)?)?;
            Ok(Loss { mean, units: units as u64 })
        })?;
        self.optimizer.step(&gradients)?;
        Ok(loss)
    }

    /// The mean loss over the units of all `batches`.
    pub(crate) fn evaluate(&self, batches: &[Batch<T>]) -> Result<f64> {
        let mut means = Vec::new();
        let mut weights = Vec::new();
        for batch in batches {
            let loss = self.task.loss(&self.model, batch)?;
            means.push(loss.mean.detach());
            weights.push(loss.units as f64);
        }
        let units: f64 = weights.iter().sum();
        ensure!(units > 0.0, "the batches hold no {} to learn from", T::UNIT);
        let means = fetch_losses(&means)?;
        Ok(means.iter().zip(weights).map(|(mean, weight)| mean * weight).sum::<f64>() / units)
    }
}

/// Copies the losses to the host, waiting for the device only once.
pub(crate) fn fetch_losses(losses: &[Tensor]) -> Result<Vec<f64>> {
    Ok(numbers(&Tensor::stack(losses, 0)?)?.into_iter().map(f64::from).collect())
}

/// A tensor's values on the host. A fault in the work that led to them is an error.
pub(crate) fn numbers(tensor: &Tensor) -> Result<Vec<f32>> {
    tallow_ops::synchronize(tensor.device())?;
    Ok(tensor.detach().flatten_all()?.to_dtype(DType::F32)?.to_vec1()?)
}

/// Up to `count` batches from the start of epoch 0.
pub(crate) fn first_batches<D>(
    loader: &Loader<D>,
    count: usize,
    device: &Device,
) -> Result<Vec<OnDevice<D::Batch>>>
where
    D: Dataset<Batch: ToDevice, Error: Into<anyhow::Error>>,
{
    let batches = loader.epoch(0).on_device(device)?;
    batches.take(count).map(|batch| batch.map_err(Into::into)).collect()
}
