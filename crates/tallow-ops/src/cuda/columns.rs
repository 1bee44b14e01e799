//! Sums the columns of a matrix whose rows are contiguous, or fills each column with one number.

use candle_core::{DType, Result, Tensor};
use tallow_cuda::Argument::Write;
use tallow_cuda::{Kernel, Source};

use super::{Cuda, Grid, PACK, PRELUDE, arguments};

static SOURCE: Source =
    Source { name: "columns.cu", parts: &[PRELUDE, include_str!("columns.cu")] };

const BLOCK_COLUMNS: usize = 32;
/// A tall matrix is summed in ranges of rows first, so that there are blocks for the whole card.
const LEAST_RANGE_ROWS: usize = 512;
const MOST_RANGES: usize = 256;

pub(super) fn kernel(name: &'static str, dtype: DType) -> Kernel {
    super::kernel(&SOURCE, name, dtype, &[("BLOCK_COLUMNS", BLOCK_COLUMNS)])
}

impl Cuda {
    pub(super) fn fill_rows(&self, matrix: &Tensor, row: &Tensor) -> Result<()> {
        let (rows, width) = matrix.dims2()?;
        let row = row.contiguous()?;
        self.launch(
            kernel("fill_rows", matrix.dtype()),
            Grid::threads(rows * width.div_ceil(PACK)),
            arguments![&row, Write(matrix), rows, width, matrix.stride()[0]],
        )
    }

    /// In the matrix's type.
    pub(super) fn sum_columns(&self, matrix: &Tensor) -> Result<Tensor> {
        let (rows, width) = matrix.dims2()?;
        let ranges = rows.div_ceil(LEAST_RANGE_ROWS).min(MOST_RANGES);
        let parts = self.unwritten((ranges, width), DType::F32)?;
        self.sum_columns_to_parts(matrix, &parts)?;
        self.sum_parts(&parts, matrix.dtype())
    }

    /// Each row of `parts`, which is `f32`, gets the sums of an equal range of the matrix's rows.
    pub(super) fn sum_columns_to_parts(&self, matrix: &Tensor, parts: &Tensor) -> Result<()> {
        self.launch_sums(
            kernel("sum_columns_to_parts", matrix.dtype()),
            matrix,
            parts,
            parts.dim(0)?,
        )
    }

    /// The column sums of a matrix in `f32`, rounded to `dtype`.
    pub(super) fn sum_parts(&self, parts: &Tensor, dtype: DType) -> Result<Tensor> {
        let sums = self.unwritten(parts.dim(1)?, dtype)?;
        self.launch_sums(kernel("sum_parts", dtype), parts, &sums, 1)?;
        Ok(sums)
    }

    fn launch_sums(
        &self,
        kernel: Kernel,
        matrix: &Tensor,
        sums: &Tensor,
        ranges: usize,
    ) -> Result<()> {
        let (rows, width) = matrix.dims2()?;
        let blocks = [width.div_ceil(BLOCK_COLUMNS), ranges];
        let grid = Grid { blocks, threads: 256, shared_bytes: 0 };
        self.launch(kernel, grid, arguments![matrix, Write(sums), rows, width, matrix.stride()[0]])
    }
}
