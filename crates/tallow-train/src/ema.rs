use candle_core::{DType, Device, Tensor, Var};
use candle_nn::VarBuilder;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tallow_ops::wide_type;

use crate::{Error, Parameters, State, StateError};

pub(crate) const KIND: &str = "ema";

/// An exponential moving average of the weights, in `f32` at least, as PyTorch's `AveragedModel`
/// keeps it.
#[derive(Debug)]
pub struct Ema {
    averages: Vec<Average>,
    /// A pretrained model's frozen weights, which need no average.
    constants: Vec<(String, Tensor)>,
    decay: f64,
    progress: Progress,
}

#[derive(Debug)]
struct Average {
    name: String,
    weight: Var,
    average: Var,
}

#[derive(Debug, Serialize, Deserialize)]
struct Progress {
    updates: u64,
}

impl Ema {
    /// Of all the parameters. Each update keeps `decay` of the average, such as 0.999.
    pub fn new(parameters: &Parameters, decay: f64) -> Result<Self, Error> {
        if !(0.0..1.0).contains(&decay) {
            return Err(Error::argument(
                "decay",
                format!("must be from 0 to below 1, not {decay}"),
            ));
        }
        let copy = |(name, weight): (String, Var)| {
            let is_float = weight.dtype().is_float();
            let dtype = if is_float { wide_type(weight.dtype()) } else { weight.dtype() };
            let average = Var::from_tensor(&weight.detach().to_dtype(dtype)?)?;
            Ok(Average { name, weight, average })
        };
        let averages = parameters.named().into_iter().map(copy).collect::<Result<_, Error>>()?;
        let constants = parameters.constants();
        Ok(Self { averages, constants, decay, progress: Progress { updates: 0 } })
    }

    /// Call it after each step. The first call copies the weights.
    pub fn update(&mut self) -> Result<(), Error> {
        for Average { weight, average, .. } in &self.averages {
            let weight = weight.detach().to_dtype(average.dtype())?;
            if self.progress.updates == 0 || !weight.dtype().is_float() {
                average.set(&weight)?;
            } else {
                let change = ((weight - average.detach())? * (1.0 - self.decay))?;
                average.set(&(average.detach() + change)?)?;
            }
        }
        self.progress.updates += 1;
        Ok(())
    }

    /// For a model with the averages as its weights, which builds no graph. If `dtype` is not the
    /// averages' type, the model holds a copy of them, so build it anew for each evaluation.
    pub fn builder(&self, dtype: DType, device: &Device) -> VarBuilder<'static> {
        let tensors = self.averages.iter().map(|each| (each.name.clone(), each.average.detach()));
        VarBuilder::from_tensors(tensors.chain(self.constants.clone()).collect(), dtype, device)
    }
}

impl State for Ema {
    fn kind(&self) -> &str {
        KIND
    }

    fn tensors(&self, _: &Parameters) -> Result<Vec<(String, Var)>, StateError> {
        Ok(self.averages.iter().map(|each| (each.name.clone(), each.average.clone())).collect())
    }

    fn values(&self) -> Result<Value, StateError> {
        Ok(json!(self.progress))
    }

    fn restore(&mut self, values: Value) -> Result<(), StateError> {
        self.progress = serde_json::from_value(values)?;
        Ok(())
    }
}
