use candle_core::{Module, Result, Tensor};
use candle_nn::VarBuilder;

use crate::cpu::{math, threads, vectorised};
use crate::operation::{
    Operation, Pass, apply, as_rows, check_same_device, flat_indices, indices_below, widen,
    width_of,
};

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
        check_same_device(NAME, &self.weight, ids)?;
        let (count, _) = self.weight.dims2()?;
        let width = width_of(NAME, &self.weight)?;
        let flat = flat_indices(NAME, "ids", ids)?;
        let lookup = Lookup { rows: indices_below(NAME, "ids", &flat, count)?, ids: flat, width };
        apply(lookup, &[&self.weight], [ids.dims(), &[width]].concat().into())
    }
}

struct Lookup {
    ids: Tensor,
    /// The same, on the CPU.
    rows: Vec<usize>,
    width: usize,
}

impl Operation for Lookup {
    fn name(&self) -> &'static str {
        NAME
    }

    fn fused(&self, inputs: &[&[f32]]) -> Vec<f32> {
        let width = self.width;
        threads::fill(self.rows.len() * width, threads::rows_task(width), |start, found| {
            for (found, row) in found.chunks_mut(width).zip(&self.rows[start / width..]) {
                found.copy_from_slice(&inputs[0][row * width..][..width]);
            }
        })
    }

    /// Each task has some rows of the table, and adds their uses in order.
    fn fused_backward(&self, pass: &Pass<'_, &[f32]>) -> Vec<Option<Vec<f32>>> {
        let width = self.width;
        let mut uses: Vec<(usize, usize)> = self.rows.iter().copied().zip(0..).collect();
        uses.sort_unstable();
        let table =
            threads::fill(pass.inputs[0].len(), threads::rows_task(width), |start, sums| {
                let [first, end] = [start, start + sums.len()]
                    .map(|number| uses.partition_point(|&(row, _)| row < number / width));
                vectorised!(for (row, place) in &uses[first..end] {
                    let gradient = &pass.gradient[place * width..][..width];
                    math::add_to(&mut sums[row * width - start..], gradient);
                });
            });
        vec![Some(table)]
    }

    fn plain(&self, inputs: &[Tensor]) -> Result<Tensor> {
        inputs[0].contiguous()?.index_select(&self.ids, 0)
    }

    fn plain_backward(&self, pass: &Pass<'_, &Tensor>) -> Result<Vec<Option<Tensor>>> {
        let gradient = widen(&as_rows(pass.gradient)?)?;
        let zeros = Tensor::zeros(pass.inputs[0].shape(), gradient.dtype(), gradient.device())?;
        Ok(vec![Some(zeros.index_add(&self.ids, &gradient, 0)?)])
    }
}
