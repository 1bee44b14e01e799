use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use candle_core::backprop::GradStore;
use candle_core::{DType, Device, Result, Shape, Tensor, Var, bail};
use candle_nn::init::NormalOrUniform;
use candle_nn::var_builder::SimpleBackend;
use candle_nn::{Init, VarBuilder};
use tallow_loader::Rng;

/// A model's variables by name, in place of candle's `VarMap`.
///
/// Each initial value follows from the seed and the parameter's name alone, so it is the same on
/// every device and rank, and whatever other layers the model has. Clones share the variables.
#[derive(Clone, Debug)]
pub struct Parameters {
    rng: Rng,
    vars: Arc<Mutex<BTreeMap<String, Var>>>,
}

impl Parameters {
    /// An empty set, which building a model with [`builder`](Self::builder) fills.
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::new(&[seed]).named("parameters"), vars: Arc::default() }
    }

    /// What candle's layers are built from.
    pub fn builder(&self, dtype: DType, device: &Device) -> VarBuilder<'static> {
        VarBuilder::from_backend(Box::new(Backend(self.clone())), dtype, device.clone())
    }

    /// The variables with their names, sorted by name.
    pub fn named(&self) -> Vec<(String, Var)> {
        self.lock().clone().into_iter().collect()
    }

    /// The variables, sorted by name, for an optimizer.
    pub fn vars(&self) -> Vec<Var> {
        self.lock().values().cloned().collect()
    }

    /// The names of those that got no gradient. candle's fused operations, such as
    /// `softmax_last_dim` and `LayerNorm`, cut the backward pass silently: this shows it.
    pub fn without_gradient(&self, gradients: &GradStore) -> Vec<String> {
        let vars = self.lock();
        let missing = vars.iter().filter(|(_, var)| gradients.get(var).is_none());
        missing.map(|(name, _)| name.clone()).collect()
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Var>> {
        self.vars.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Backend(Parameters);

impl SimpleBackend for Backend {
    fn get(
        &self,
        shape: Shape,
        name: &str,
        init: Init,
        dtype: DType,
        device: &Device,
    ) -> Result<Tensor> {
        let mut vars = self.0.lock();
        if let Some(var) = vars.get(name) {
            if *var.shape() != shape {
                bail!(
                    "the parameter {name} has shape {:?}, but {shape:?} is asked for",
                    var.shape()
                );
            }
            return Ok(var.as_tensor().clone());
        }
        let mut rng = self.0.rng.named(name);
        let values = (0..shape.elem_count()).map(|_| draw(init, &shape, &mut rng)).collect();
        let on_host = Tensor::from_vec(values, &shape, &Device::Cpu)?.to_dtype(dtype)?;
        let var = Var::from_tensor(&on_host.to_device(device)?)?;
        vars.insert(name.to_owned(), var.clone());
        Ok(var.into_inner())
    }

    fn get_unchecked(&self, name: &str, _: DType, _: &Device) -> Result<Tensor> {
        match self.0.lock().get(name) {
            Some(var) => Ok(var.as_tensor().clone()),
            None => bail!("the parameter {name} cannot be made without a shape"),
        }
    }

    fn contains_tensor(&self, name: &str) -> bool {
        self.0.lock().contains_key(name)
    }
}

fn draw(init: Init, shape: &Shape, rng: &mut Rng) -> f64 {
    match init {
        Init::Const(value) => value,
        Init::Randn { mean, stdev } => mean + stdev * rng.normal(),
        Init::Uniform { lo, up } => lo + (up - lo) * rng.uniform(),
        Init::Kaiming { dist, fan, non_linearity } => {
            let deviation = non_linearity.gain() / (fan.for_shape(shape) as f64).sqrt();
            match dist {
                NormalOrUniform::Normal => deviation * rng.normal(),
                NormalOrUniform::Uniform => deviation * 3f64.sqrt() * (2.0 * rng.uniform() - 1.0),
            }
        }
    }
}
