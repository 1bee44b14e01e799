//! The output layer with its loss, from cuBLAS's products and the kernels of cross_entropy.cu.

use candle_core::{DType, Result, Tensor};
use tallow_cuda::Argument::{Null, Write};

use super::cross_entropy::kernel;
use super::trial::{Inputs, Trial, Tried, WIDTHS};
use super::{Cuda, Grid, PACK, arguments};
use crate::Linear;
use crate::graph::{Forward, Gradients, Pass};
use crate::operation::{Backend, Operation};
use crate::output_loss::OutputLoss;
use crate::tensors::as_rows;

/// With GPT-2's ids in half precision that is over 2,000 rows, enough for a product's full speed.
const MOST_CHUNK_BYTES: usize = 256 << 20;
/// The rows in a tile of cuBLAS's kernels.
const TILE_ROWS: usize = 128;

/// The gradients of the sum of the losses, in `f32`, for the inputs that want one.
struct Sums {
    x: Option<Tensor>,
    weight: Option<Tensor>,
    /// A row for each chunk.
    bias_parts: Option<Tensor>,
}

/// It saves the mean's divisor, and the wanted sums.
impl Backend<Cuda> for OutputLoss {
    fn forward(&self, cuda: &Cuda, inputs: &[Tensor]) -> Result<Forward> {
        let x = as_rows(&inputs[0])?;
        let weight = inputs[1].contiguous()?;
        let dtype = x.dtype();
        let rows = self.loss.labels.len();
        let classes = self.loss.classes;
        let chunk_rows = self.chunk_rows(MOST_CHUNK_BYTES / dtype.size_in_bytes(), TILE_ROWS);
        // Each row starts at a whole pack, whatever the number of classes.
        let room = cuda.unwritten((chunk_rows, classes.next_multiple_of(PACK)), dtype)?;
        let losses = cuda.unwritten(rows, DType::F32)?;
        let sums = self.unwritten_sums(cuda, rows.div_ceil(chunk_rows))?;

        for (chunk, first_row) in (0..rows).step_by(chunk_rows).enumerate() {
            let own_rows = chunk_rows.min(rows - first_row);
            let chunk_of = |whole: &Tensor| whole.narrow(0, first_row, own_rows);
            let logits = room.narrow(0, 0, own_rows)?.narrow(1, 0, classes)?;
            cuda.project(&chunk_of(&x)?, &weight, inputs.get(2), &logits)?;
            self.take_losses(
                cuda,
                &logits,
                &chunk_of(&self.loss.labels.values)?,
                &chunk_of(&losses)?,
            )?;

            let logit_gradient = logits;
            if let Some(x_sum) = &sums.x {
                cuda.multiply(&logit_gradient, &weight, &chunk_of(x_sum)?, false)?;
            }
            if let Some(weight_sum) = &sums.weight {
                cuda.multiply(&logit_gradient.t()?, &chunk_of(&x)?, weight_sum, chunk > 0)?;
            }
            if let Some(bias_parts) = &sums.bias_parts {
                cuda.sum_columns_to_parts(&logit_gradient, &bias_parts.narrow(0, chunk, 1)?)?;
            }
        }

        let bias_sum =
            sums.bias_parts.map(|parts| cuda.sum_parts(&parts, DType::F32)).transpose()?;
        let (mean, divisor) = self.loss.mean_and_divisor(cuda, &losses, dtype)?;
        let forward = Forward::new(mean).saving([&divisor]);
        Ok(forward.saving([&sums.x, &sums.weight, &bias_sum].into_iter().flatten()))
    }

    fn backward(&self, cuda: &Cuda, pass: &Pass<'_>) -> Result<Gradients> {
        let divisor = &pass.saved[0];
        self.gradients_from(&pass.saved[1..], |sum_gradient| {
            let count = sum_gradient.elem_count();
            let mean_gradient = cuda.unwritten(count, self.dtype)?;
            cuda.launch(
                kernel("cross_entropy_scale", self.dtype),
                Grid::packs(count),
                arguments![sum_gradient, pass.gradient()?, divisor, Write(&mean_gradient), count],
            )?;
            Ok(mean_gradient)
        })
    }
}

impl OutputLoss {
    fn unwritten_sums(&self, cuda: &Cuda, chunks: usize) -> Result<Sums> {
        let width = self.projection.inputs;
        let if_wanted = |input: usize, shape: (usize, usize)| {
            self.wanted[input].then(|| cuda.unwritten(shape, DType::F32)).transpose()
        };
        Ok(Sums {
            x: if_wanted(0, (self.loss.labels.len(), width))?,
            weight: if_wanted(1, (self.loss.classes, width))?,
            bias_parts: if_wanted(2, (chunks, self.loss.classes))?,
        })
    }

    /// If any gradient is wanted, it also overwrites the logits with their gradient.
    fn take_losses(
        &self,
        cuda: &Cuda,
        logits: &Tensor,
        labels: &Tensor,
        losses: &Tensor,
    ) -> Result<()> {
        let (rows, classes) = logits.dims2()?;
        let stride = logits.stride()[0];
        let grid = Grid::rows(rows, classes);
        if self.wanted.contains(&true) {
            let arguments = arguments![Write(logits), labels, Write(losses), classes, stride];
            cuda.launch(kernel("cross_entropy_in_place", logits.dtype()), grid, arguments)
        } else {
            let arguments = arguments![logits, labels, Write(losses), Null, classes, stride];
            cuda.launch(kernel("cross_entropy_forward", logits.dtype()), grid, arguments)
        }
    }
}

impl Tried for OutputLoss {
    fn trial(&self, _: &Cuda, _: DType) -> Option<Trial> {
        Some(Trial::new(self.name(), try_kernels))
    }
}

fn try_kernels(inputs: &Inputs) -> Result<Vec<Tensor>> {
    let labels = inputs.integers(&[5], |row| row * 5)?;
    let mask = inputs.integers(&[5], |row| row % 3)?;
    let loss = |x: &[Tensor]| {
        Linear::from_weights(x[1].clone(), Some(x[2].clone())).cross_entropy(
            &x[0],
            &labels,
            Some(&mask),
        )
    };
    let mut tensors = Vec::new();
    for classes in WIDTHS {
        tensors.extend(inputs.differentiate(&[&[5, 8], &[classes, 8], &[classes]], loss)?);
    }
    let constant = |shape: &[usize]| inputs.floats(shape, 0, inputs.dtype);
    tensors.push(loss(&[constant(&[5, 8])?, constant(&[21, 8])?, constant(&[21])?])?);
    Ok(tensors)
}
