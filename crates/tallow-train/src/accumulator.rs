use std::collections::BTreeSet;

use candle_core::Var;
use candle_core::backprop::GradStore;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::moments::wide_zeros;
use crate::{Error, Parameters, State, StateError};

/// Joins the gradients of several batches into those of one step, summing in `f32` at least.
///
/// ```
/// # use candle_core::{DType, Device, Tensor};
/// # use tallow_train::{Accumulator, FusedAdamW, Group, Parameters, Schedule};
/// # let group = Group::alone();
/// # let parameters = Parameters::new(0);
/// # let weight = parameters.builder(DType::F32, &Device::Cpu).get(1, "weight")?;
/// # let mut optimizer = FusedAdamW::new(&parameters, Schedule::constant(0.1))?;
/// # let batches = (0..8).map(|_| (weight.sum_all().unwrap(), 10.0));
/// let mut accumulator = Accumulator::new(&parameters, 4)?;
/// for (loss, tokens) in batches {
///     let Some((mut gradients, tokens)) = accumulator.add(&loss.backward()?, tokens)? else { continue };
///     group.average_gradients(&parameters, &mut gradients, tokens)?;
///     optimizer.step(&gradients)?;
/// }
/// assert_eq!(optimizer.steps(), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Between two steps it holds nothing, so a loop that saves only there need not save it.
#[derive(Debug)]
pub struct Accumulator {
    sums: Vec<Sum>,
    batches_in_a_step: usize,
    progress: Progress,
}

#[derive(Debug)]
struct Sum {
    name: String,
    parameter: Var,
    weighted: Var,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Progress {
    batches: usize,
    weight: f64,
    /// The parameters that some batch had a gradient for.
    reached: BTreeSet<String>,
}

impl Accumulator {
    /// For the parameters that are not frozen.
    pub fn new(parameters: &Parameters, batches_in_a_step: usize) -> Result<Self, Error> {
        if batches_in_a_step == 0 {
            return Err(Error::argument("batches_in_a_step", "must be at least 1"));
        }
        let sum = |(name, parameter): (String, Var)| {
            Ok(Sum { name, weighted: wide_zeros(&parameter)?, parameter })
        };
        let sums = parameters.trained().into_iter().map(sum).collect::<Result<_, Error>>()?;
        Ok(Self { sums, batches_in_a_step, progress: Progress::default() })
    }

    /// `weight` is what the batch's loss is the mean over, such as its real tokens. After a step's
    /// last batch it gives what [`finish`](Self::finish) does.
    pub fn add(
        &mut self,
        gradients: &GradStore,
        weight: f64,
    ) -> Result<Option<(GradStore, f64)>, Error> {
        if !(weight.is_finite() && weight >= 0.0) {
            return Err(Error::argument("weight", format!("must be 0 or more, not {weight}")));
        }
        for Sum { name, parameter, weighted } in &self.sums {
            let Some(gradient) = gradients.get(parameter) else { continue };
            self.progress.reached.insert(name.clone());
            // With no weight the loss is the mean of nothing, whose gradient may be NaN.
            if weight > 0.0 {
                let term = (gradient.detach().to_dtype(weighted.dtype())? * weight)?;
                weighted.set(&(weighted.detach() + term)?)?;
            }
        }
        self.progress.batches += 1;
        self.progress.weight += weight;
        if self.progress.batches < self.batches_in_a_step { Ok(None) } else { self.finish() }
    }

    /// Ends the step, early if need be. Gives the gradients of the mean over all its batches and their
    /// joint weight, or `None` if there was no batch.
    pub fn finish(&mut self) -> Result<Option<(GradStore, f64)>, Error> {
        let Progress { batches, weight, reached } = std::mem::take(&mut self.progress);
        let divisor = if weight > 0.0 { weight } else { 1.0 };
        let mut gradients = GradStore::default();
        for sum in self.sums.iter().filter(|sum| reached.contains(&sum.name)) {
            let mean = (sum.weighted.detach() / divisor)?;
            gradients.insert(&sum.parameter, mean);
            sum.weighted.zero_set()?;
        }
        Ok((batches > 0).then_some((gradients, weight)))
    }
}

impl State for Accumulator {
    fn kind(&self) -> &str {
        "accumulator"
    }

    fn tensors(&self, _: &Parameters) -> Result<Vec<(String, Var)>, StateError> {
        Ok(self.sums.iter().map(|sum| (sum.name.clone(), sum.weighted.clone())).collect())
    }

    fn values(&self) -> Result<Value, StateError> {
        Ok(json!(self.progress))
    }

    fn restore(&mut self, values: Value) -> Result<(), StateError> {
        self.progress = serde_json::from_value(values)?;
        Ok(())
    }

    fn is_of_one_rank(&self) -> bool {
        self.progress.batches > 0
    }
}
