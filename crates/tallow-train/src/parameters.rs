use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use candle_core::backprop::GradStore;
use candle_core::{DType, Device, Result, Shape, Tensor, Var, bail};
use candle_nn::var_builder::SimpleBackend;
use candle_nn::{Init, VarBuilder};
use tallow_loader::Rng;

use crate::initial;

/// A model's variables by name, in place of candle's `VarMap`.
///
/// Each initial value follows from the seed and the parameter's name alone, so it is the same on
/// every device and rank, and whatever other layers the model has. Clones share the variables.
#[derive(Clone, Debug)]
pub struct Parameters {
    rng: Rng,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Debug, Default)]
struct Shared {
    vars: BTreeMap<String, Var>,
    frozen: BTreeSet<String>,
}

impl Parameters {
    /// An empty set, which building a model with [`builder`](Self::builder) fills.
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::new(&[seed]).named("parameters"), shared: Arc::default() }
    }

    /// Variables that exist already, such as those of a `VarMap`.
    pub fn from_vars(vars: impl IntoIterator<Item = (String, Var)>) -> Self {
        let parameters = Self::new(0);
        parameters.lock().vars.extend(vars);
        parameters
    }

    /// What candle's layers are built from.
    pub fn builder(&self, dtype: DType, device: &Device) -> VarBuilder<'static> {
        let backend = Backend { parameters: self.clone(), is_for_training: true };
        VarBuilder::from_backend(Box::new(backend), dtype, device.clone())
    }

    /// For a second copy of a model, to evaluate with. It shares these weights, so it follows the
    /// training, but it builds no graph and so keeps no activations.
    pub fn inference_builder(&self, dtype: DType, device: &Device) -> VarBuilder<'static> {
        let backend = Backend { parameters: self.clone(), is_for_training: false };
        VarBuilder::from_backend(Box::new(backend), dtype, device.clone())
    }

    /// Freezes those whose names are chosen, and gives their number. Choosing none is an error.
    ///
    /// They are left out of clipping, averaging and the optimizers that are made from here on. Build
    /// the model again to spare the backward pass their gradients too.
    pub fn freeze(&self, mut is_chosen: impl FnMut(&str) -> bool) -> Result<usize> {
        let mut names: Vec<_> = self.lock().vars.keys().cloned().collect();
        let all = names.len();
        names.retain(|name| is_chosen(name));
        if names.is_empty() {
            bail!("none of the {all} parameters is chosen to be frozen; is the model built yet?");
        }
        self.lock().frozen.extend(names.iter().cloned());
        Ok(names.len())
    }

    /// The variables with their names, sorted by name.
    pub fn named(&self) -> Vec<(String, Var)> {
        self.lock().vars.clone().into_iter().collect()
    }

    /// The variables that are not frozen, sorted by name, for an optimizer.
    pub fn vars(&self) -> Vec<Var> {
        self.unfrozen().into_iter().map(|(_, var)| var).collect()
    }

    /// The names of those that got no gradient and are not frozen. candle's fused operations, such
    /// as `softmax_last_dim` and `LayerNorm`, cut the backward pass silently: this shows it.
    pub fn without_gradient(&self, gradients: &GradStore) -> Vec<String> {
        let missing = self.unfrozen().into_iter().filter(|(_, var)| gradients.get(var).is_none());
        missing.map(|(name, _)| name).collect()
    }

    /// Scales the gradients of those not frozen by one factor, so that their joint norm is at most `max_norm`, as
    /// PyTorch's `clip_grad_norm_` does. Gives the norm from before, a scalar that stays on the
    /// device: nothing here waits for it.
    pub fn clip_gradients(&self, gradients: &mut GradStore, max_norm: f64) -> Result<Tensor> {
        if max_norm.is_nan() || max_norm <= 0.0 {
            bail!("max_norm must be above 0, not {max_norm}");
        }
        let vars = self.vars();
        let found: Vec<_> =
            vars.iter().filter_map(|var| Some((var, gradients.get(var)?.clone()))).collect();
        let Some((first, _)) = found.first() else { return Tensor::new(0f32, &Device::Cpu) };
        let wide = tallow_ops::wide_type(first.dtype());
        let squares = found.iter().map(|(_, gradient)| {
            gradient.to_dtype(wide)?.sqr()?.sum_all()?.to_device(first.device())
        });
        let norm = Tensor::stack(&squares.collect::<Result<Vec<_>>>()?, 0)?.sum_all()?.sqrt()?;
        let factor = ((&norm + 1e-6)?.recip()? * max_norm)?.minimum(1.0)?;
        for (var, gradient) in found {
            let factor = factor.to_device(var.device())?.to_dtype(gradient.dtype())?;
            gradients.insert(var, gradient.broadcast_mul(&factor)?);
        }
        Ok(norm)
    }

    pub(crate) fn unfrozen(&self) -> Vec<(String, Var)> {
        let shared = self.lock();
        let vars = shared.vars.iter().filter(|(name, _)| !shared.frozen.contains(*name));
        vars.map(|(name, var)| (name.clone(), var.clone())).collect()
    }

    /// The variables that the optimizer moves.
    pub(crate) fn trained(&self) -> Vec<(String, Var)> {
        let mut vars = self.unfrozen();
        vars.retain(|(name, var)| var.dtype().is_float() && !is_statistic(name));
        vars
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What candle's `BatchNorm` updates in its forward pass, on each rank by itself.
pub(crate) fn is_statistic(name: &str) -> bool {
    matches!(name.rsplit('.').next(), Some("running_mean" | "running_var"))
}

struct Backend {
    parameters: Parameters,
    is_for_training: bool,
}

impl Backend {
    fn existing(&self, shared: &Shared, name: &str) -> Option<Tensor> {
        let var = shared.vars.get(name)?;
        let is_trained = self.is_for_training && !shared.frozen.contains(name);
        // `BatchNorm` would update a copy of anything but a variable, and builds no graph on it.
        Some(if is_trained || is_statistic(name) { var.as_tensor().clone() } else { var.detach() })
    }
}

impl SimpleBackend for Backend {
    fn get(
        &self,
        shape: Shape,
        name: &str,
        init: Init,
        dtype: DType,
        device: &Device,
    ) -> Result<Tensor> {
        let mut shared = self.parameters.lock();
        if let Some(tensor) = self.existing(&shared, name) {
            if *tensor.shape() != shape {
                bail!(
                    "the parameter {name} has shape {:?}, but {shape:?} is asked for",
                    tensor.shape()
                );
            }
            return Ok(tensor);
        }
        if !self.is_for_training {
            bail!("there is no parameter {name}; build the model to train first");
        }
        let on_host =
            initial::values(init, &shape, self.parameters.rng.named(name))?.to_dtype(dtype)?;
        let var = Var::from_tensor(&on_host.to_device(device)?)?;
        shared.vars.insert(name.to_owned(), var.clone());
        Ok(var.into_inner())
    }

    fn get_unchecked(&self, name: &str, _: DType, _: &Device) -> Result<Tensor> {
        match self.existing(&self.parameters.lock(), name) {
            Some(tensor) => Ok(tensor),
            None => bail!("the parameter {name} cannot be made without a shape"),
        }
    }

    fn contains_tensor(&self, name: &str) -> bool {
        self.parameters.lock().vars.contains_key(name)
    }
}
