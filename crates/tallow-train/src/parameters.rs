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

    /// Variables that exist already, such as those of a `VarMap`.
    pub fn from_vars(vars: impl IntoIterator<Item = (String, Var)>) -> Self {
        Self { vars: Arc::new(Mutex::new(vars.into_iter().collect())), ..Self::new(0) }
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

    /// Scales all gradients by one factor, so that their joint length is at most `max_norm`, as
    /// PyTorch's `clip_grad_norm_` does. Gives the length from before, a scalar that stays on the
    /// device: nothing here waits for it.
    pub fn clip_gradients(&self, gradients: &mut GradStore, max_norm: f64) -> Result<Tensor> {
        if max_norm.is_nan() || max_norm <= 0.0 {
            bail!("max_norm must be above 0, not {max_norm}");
        }
        let vars = self.vars();
        let found: Vec<_> =
            vars.iter().filter_map(|var| Some((var, gradients.get(var)?.clone()))).collect();
        let Some((first, _)) = found.first() else { return Tensor::new(0f32, &Device::Cpu) };
        let wide = if first.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
        let squares = found.iter().map(|(_, gradient)| {
            gradient.to_dtype(wide)?.sqr()?.sum_all()?.to_device(first.device())
        });
        let norm = Tensor::stack(&squares.collect::<Result<Vec<_>>>()?, 0)?.sum_all()?.sqrt()?;
        let factor = ((&norm + 1e-6)?.recip()? * max_norm)?.minimum(1.0)?;
        for (var, gradient) in found {
            let factor = factor.to_device(var.device())?.to_dtype(var.dtype())?;
            gradients.insert(var, gradient.broadcast_mul(&factor)?);
        }
        Ok(norm)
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
