use candle_core::{DType, Module, Result, Tensor};
use tallow_cuda::Argument::Write;
use tallow_cuda::{Kernel, Source};

use super::trial::{Inputs, Trial, Tried, WIDTHS};
use super::{Cuda, Grid, PACK, PRELUDE, WARP, arguments};
use crate::Embedding;
use crate::embedding::Lookup;
use crate::graph::{Forward, Gradients, Pass};
use crate::operation::{Backend, Operation};

static SOURCE: Source =
    Source { name: "embedding.cu", parts: &[PRELUDE, include_str!("embedding.cu")] };

/// The tokens that one block sorts: two for each thread that a block can have.
const RUN_TOKENS: usize = 2048;

pub(super) fn kernel(name: &'static str, dtype: DType) -> Kernel {
    super::kernel(&SOURCE, name, dtype, &[("RUN_TOKENS", RUN_TOKENS)])
}

impl Backend<Cuda> for Lookup {
    fn forward(&self, cuda: &Cuda, inputs: &[Tensor]) -> Result<Forward> {
        let table = inputs[0].contiguous()?;
        let tokens = self.ids.len();
        let output = cuda.unwritten((tokens, self.width), table.dtype())?;
        cuda.launch(
            kernel("embedding_forward", table.dtype()),
            Grid::threads(tokens * self.width.div_ceil(PACK)),
            arguments![&table, &self.ids.values, Write(&output), tokens, self.count, self.width],
        )?;
        Ok(Forward::new(output))
    }

    fn backward(&self, cuda: &Cuda, pass: &Pass<'_>) -> Result<Gradients> {
        let gradient = pass.gradient()?.contiguous()?;
        let dtype = gradient.dtype();
        let tokens = self.ids.len();
        let runs = tokens.div_ceil(RUN_TOKENS);
        let sorted = cuda.unwritten((runs, RUN_TOKENS), DType::I64)?;
        cuda.launch(
            kernel("embedding_sort", dtype),
            Grid::blocks(runs, RUN_TOKENS / 2),
            arguments![&self.ids.values, Write(&sorted), tokens],
        )?;

        let table_gradient = cuda.unwritten((self.count, self.width), dtype)?;
        let mut grid = Grid::warps(self.count);
        grid.blocks[1] = self.width.div_ceil(WARP * PACK);
        cuda.launch(
            kernel("embedding_backward", dtype),
            grid,
            arguments![&sorted, &gradient, Write(&table_gradient), runs, self.count, self.width],
        )?;
        Ok(vec![Some(table_gradient)])
    }
}

impl Tried for Lookup {
    fn trial(&self, _: &Cuda, _: DType) -> Option<Trial> {
        Some(Trial::new(self.name(), try_kernels))
    }
}

fn try_kernels(inputs: &Inputs) -> Result<Vec<Tensor>> {
    let ids = inputs.integers(&[40], |token| token * token % 11)?;
    let look_up = |x: &[Tensor]| Embedding::from_weight(x[0].clone()).forward(&ids);
    let mut tensors = Vec::new();
    for width in WIDTHS {
        tensors.extend(inputs.differentiate(&[&[11, width]], look_up)?);
    }
    Ok(tensors)
}
