use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, MutexGuard};

use candle_core::backprop::GradStore;
use candle_core::{DType, Device, Result, Tensor, Var, bail};
use candle_nn::VarBuilder;
use tallow_loader::Rng;

use crate::Error;
use crate::backend::{Backend, Pretrained, RoleOf, Store, Weights};
use crate::frozen::Frozen;
use crate::model_files::ModelFiles;
use crate::statistics::is_statistic;

/// A model's variables by name, in place of candle's `VarMap`.
///
/// Each initial value follows from the seed and the parameter's name alone, so it is the same on
/// every device and rank, and whatever other layers the model has. Clones share the variables.
#[derive(Clone, Debug)]
pub struct Parameters {
    store: Store,
}

impl Parameters {
    /// An empty set, which building a model with [`builder`](Self::builder) fills.
    pub fn new(seed: u64) -> Self {
        let rng = Rng::new(&[seed]).named("parameters");
        Self { store: Store { rng, pretrained: None, weights: Arc::default() } }
    }

    pub(crate) fn from_files(files: ModelFiles, seed: u64, role_of: RoleOf) -> Self {
        let mut parameters = Self::new(seed);
        parameters.store.pretrained = Some(Arc::new(Pretrained { files, role_of }));
        parameters
    }

    /// Variables that exist already, such as those of a `VarMap`.
    pub fn from_vars(vars: impl IntoIterator<Item = (String, Var)>) -> Self {
        let parameters = Self::new(0);
        parameters.lock().vars.extend(vars);
        parameters
    }

    /// What candle's layers are built from.
    pub fn builder(&self, dtype: DType, device: &Device) -> VarBuilder<'static> {
        let backend = Backend { store: self.store.clone(), is_for_training: true };
        VarBuilder::from_backend(Box::new(backend), dtype, device.clone())
    }

    /// For a second copy of a model, to evaluate with. It shares these weights, so it follows the
    /// training, but it builds no graph and so keeps no activations.
    pub fn inference_builder(&self, dtype: DType, device: &Device) -> VarBuilder<'static> {
        let backend = Backend { store: self.store.clone(), is_for_training: false };
        VarBuilder::from_backend(Box::new(backend), dtype, device.clone())
    }

    /// Freezes the parameters whose names are chosen, and gives their number. Choosing none is an
    /// error.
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

    /// The variables with their names, sorted by name. The [frozen](crate::Role::Frozen) weights of a
    /// pretrained model are constants, and not among them.
    pub fn named(&self) -> Vec<(String, Var)> {
        self.lock().vars.clone().into_iter().collect()
    }

    /// The variables that are not frozen, sorted by name, for an optimizer.
    pub fn vars(&self) -> Vec<Var> {
        self.unfrozen().into_iter().map(|(_, var)| var).collect()
    }

    /// The names of a [pretrained](Self::pretrained) model's stored weights that the built model has
    /// not asked for. A bias or a norm among them means that it computes something else.
    pub fn unused(&self) -> Vec<String> {
        let Some(pretrained) = &self.store.pretrained else { return Vec::new() };
        let used = self.tensors();
        pretrained.files.names().filter(|name| !used.contains_key(*name)).cloned().collect()
    }

    /// The names of the parameters that got no gradient and are not frozen. candle's fused
    /// operations, such as `softmax_last_dim` and `LayerNorm`, cut the backward pass silently: this
    /// shows it.
    pub fn without_gradient(&self, gradients: &GradStore) -> Vec<String> {
        let missing = self.unfrozen().into_iter().filter(|(_, var)| gradients.get(var).is_none());
        missing.map(|(name, _)| name).collect()
    }

    /// Scales the gradients of all unfrozen parameters by one factor, so that their joint norm is at
    /// most `max_norm`, as PyTorch's `clip_grad_norm_` does. Gives the norm before clipping, a scalar
    /// that stays on the device: nothing here waits for it.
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
        let weights = self.lock();
        let vars = weights.vars.iter().filter(|(name, _)| !weights.frozen.contains(*name));
        vars.map(|(name, var)| (name.clone(), var.clone())).collect()
    }

    /// The variables that the optimizer moves.
    pub(crate) fn trained(&self) -> Vec<(String, Var)> {
        let mut vars = self.unfrozen();
        vars.retain(|(name, var)| var.dtype().is_float() && !is_statistic(name));
        vars
    }

    /// The variables and the constants together, with no graph.
    pub(crate) fn tensors(&self) -> BTreeMap<String, Tensor> {
        let vars = self.named().into_iter().map(|(name, var)| (name, var.detach()));
        vars.chain(self.constants()).collect()
    }

    /// The frozen weights of a pretrained model.
    pub(crate) fn constants(&self) -> Vec<(String, Tensor)> {
        let weights = self.lock();
        weights.constants.iter().map(|(name, (tensor, _))| (name.clone(), tensor.clone())).collect()
    }

    /// What identifies the [constants](Self::constants).
    pub(crate) fn frozen(&self) -> Frozen {
        let Ok(source) = self.source() else { return Frozen::default() };
        let mut frozen = Frozen { source: source.to_string_lossy().into(), ..Frozen::default() };
        for (name, (_, identity)) in &self.lock().constants {
            frozen.weights.insert(name.clone(), identity.clone());
        }
        frozen
    }

    /// The pretrained model's folder or file.
    pub(crate) fn source(&self) -> std::result::Result<&Path, Error> {
        match &self.store.pretrained {
            Some(pretrained) => Ok(pretrained.files.path()),
            None => {
                Err(Error::argument("the parameters", "must come from `Parameters::pretrained`"))
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, Weights> {
        self.store.lock()
    }
}
