use candle_core::{Module, Result, Tensor};
use candle_nn::VarBuilder;

use crate::graph::{Forward, Gradients, Pass};
use crate::index_role::Role;
use crate::indices::Indices;
use crate::operation::{Backend, Operation, Plain, apply};
use crate::tensors::{as_rows, widen, width_of};

const NAME: &str = "embedding";

/// A table's row for each id. The ids are integers of any shape, and the result has one more axis.
#[derive(Clone, Debug)]
pub struct Embedding {
    weight: Tensor,
}

impl Embedding {
    /// With the name and first values of [`candle_nn::embedding()`].
    pub fn new(count: usize, width: usize, builder: VarBuilder<'_>) -> Result<Self> {
        Ok(Self::from_weight(candle_nn::embedding(count, width, builder)?.embeddings().clone()))
    }

    /// `weight` is (count, width).
    pub fn from_weight(weight: Tensor) -> Self {
        Self { weight }
    }

    /// (count, width).
    pub fn weight(&self) -> &Tensor {
        &self.weight
    }
}

impl Module for Embedding {
    fn forward(&self, ids: &Tensor) -> Result<Tensor> {
        let (count, _) = self.weight.dims2()?;
        let width = width_of(NAME, &self.weight)?;
        let shape = [ids.dims(), &[width]].concat();
        let ids = Indices::new(Role::Ids, ids, None, count, &self.weight)?;
        apply(Lookup { ids, count, width }, &[&self.weight], shape.into())
    }
}

/// Its input is the table. No back end saves anything.
pub(crate) struct Lookup {
    pub(crate) ids: Indices,
    /// The table's rows.
    pub(crate) count: usize,
    pub(crate) width: usize,
}

impl Operation for Lookup {
    fn name(&self) -> &'static str {
        NAME
    }
}

impl Backend<Plain> for Lookup {
    fn forward(&self, _: &Plain, inputs: &[Tensor]) -> Result<Forward> {
        Ok(Forward::new(inputs[0].contiguous()?.index_select(&self.ids.values, 0)?))
    }

    fn backward(&self, _: &Plain, pass: &Pass<'_>) -> Result<Gradients> {
        let gradient = widen(&as_rows(pass.gradient()?)?)?;
        let zeros = Tensor::zeros((self.count, self.width), gradient.dtype(), gradient.device())?;
        Ok(vec![Some(zeros.index_add(&self.ids.values, &gradient, 0)?)])
    }
}
