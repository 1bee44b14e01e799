//! What a [`VarBuilder`](candle_nn::VarBuilder) asks for a model's weights, and where they are kept.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use candle_core::{DType, Device, Result, Shape, Tensor, Var, bail};
use candle_nn::Init;
use candle_nn::var_builder::SimpleBackend;
use tallow_loader::Rng;

use crate::frozen::Identity;
use crate::model_files::ModelFiles;
use crate::statistics::is_statistic;
use crate::{Role, initial};

/// Clones share the weights.
#[derive(Clone, Debug)]
pub(crate) struct Store {
    pub(crate) rng: Rng,
    pub(crate) pretrained: Option<Arc<Pretrained>>,
    pub(crate) weights: Arc<Mutex<Weights>>,
}

#[derive(Debug, Default)]
pub(crate) struct Weights {
    pub(crate) vars: BTreeMap<String, Var>,
    /// The variables that are not trained.
    pub(crate) frozen: BTreeSet<String>,
    /// The frozen weights of a pretrained model. Nothing can change them, so none needs saving.
    pub(crate) constants: BTreeMap<String, (Tensor, Identity)>,
}

pub(crate) type RoleOf = Box<dyn Fn(&str) -> Role + Send + Sync>;

pub(crate) struct Pretrained {
    pub(crate) files: ModelFiles,
    pub(crate) role_of: RoleOf,
}

impl fmt::Debug for Pretrained {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Pretrained").field(&self.files.path()).finish()
    }
}

impl Store {
    pub(crate) fn lock(&self) -> MutexGuard<'_, Weights> {
        self.weights.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The files that a parameter is to be read from, unless it starts from random values.
    fn files_of(&self, name: &str) -> Option<(&ModelFiles, Role)> {
        let Pretrained { files, role_of } = self.pretrained.as_deref()?;
        let role = role_of(name);
        (role != Role::New).then_some((files, role))
    }

    fn add(
        &self,
        name: &str,
        shape: &Shape,
        init: Init,
        dtype: DType,
        device: &Device,
    ) -> Result<()> {
        let Some((files, role)) = self.files_of(name) else {
            let values = initial::values(init, shape, self.rng.named(name))?.to_dtype(dtype)?;
            let var = Var::from_tensor(&values.to_device(device)?)?;
            self.lock().vars.entry(name.into()).or_insert(var);
            return Ok(());
        };
        if let Some(difference) = files.difference(name, shape.dims(), dtype) {
            bail!("{}: does not fit this model: {difference}", files.path().display());
        }
        let (values, identity) =
            files.load(name, dtype, device).map_err(candle_core::Error::msg)?;
        if role == Role::Frozen && !is_statistic(name) {
            self.lock().constants.entry(name.into()).or_insert((values, identity));
        } else {
            self.lock().vars.entry(name.into()).or_insert(Var::from_tensor(&values)?);
        }
        Ok(())
    }
}

pub(crate) struct Backend {
    pub(crate) store: Store,
    pub(crate) is_for_training: bool,
}

impl Backend {
    fn existing(&self, name: &str) -> Option<Tensor> {
        let weights = self.store.lock();
        if let Some((constant, _)) = weights.constants.get(name) {
            return Some(constant.clone());
        }
        let var = weights.vars.get(name)?;
        let is_trained = self.is_for_training && !weights.frozen.contains(name);
        // A running statistic stays a variable, or `BatchNorm` would update a copy. It is in no
        // graph.
        Some(if is_trained || is_statistic(name) { var.as_tensor().clone() } else { var.detach() })
    }

    fn stored_shape(&self, name: &str) -> Option<Shape> {
        let (files, _) = self.store.files_of(name)?;
        files.shape_of(name).map(Shape::from)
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
        let may_add = self.is_for_training || self.store.files_of(name).is_some();
        if may_add && self.existing(name).is_none() {
            self.store.add(name, &shape, init, dtype, device)?;
        }
        let Some(tensor) = self.existing(name) else {
            bail!("there is no parameter {name}; build the model to train first");
        };
        if *tensor.shape() != shape {
            bail!(
                "the parameter {name} has shape {:?}, but {shape:?} is asked for",
                tensor.shape()
            );
        }
        Ok(tensor)
    }

    fn get_unchecked(&self, name: &str, dtype: DType, device: &Device) -> Result<Tensor> {
        if let Some(tensor) = self.existing(name) {
            return Ok(tensor);
        }
        match self.stored_shape(name) {
            Some(shape) => self.get(shape, name, Init::Const(0.0), dtype, device),
            None => bail!("the parameter {name} cannot be made without a shape"),
        }
    }

    fn contains_tensor(&self, name: &str) -> bool {
        self.existing(name).is_some() || self.stored_shape(name).is_some()
    }
}
