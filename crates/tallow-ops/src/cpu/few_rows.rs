//! A linear layer on a few rows, as in decoding. A task takes some rows of the weight, and reads them
//! once and in their own type.

use candle_core::{DType, Result, Tensor, WithDType};
use half::{bf16, f16};

use super::dots::{STREAMS, dots};
use super::half_precision::{Half, with_floats};
use super::matrix::Matrix;
use super::slices::with_slices;
use super::{math, threads};

/// With more rows, packing the weight for a matrix product pays.
pub(super) const MOST_ROWS: usize = 12;
/// Each task starts a new stream from memory, which is slow to get going, so tasks are long.
const MOST_TASK_WEIGHTS: usize = 1 << 18;

pub(super) fn project(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Vec<f32>> {
    let (outputs, inputs) = weight.dims2()?;
    with_floats([x].into_iter().chain(bias), |all| {
        let x = Matrix::new(all[0], inputs);
        let mut result = match weight.dtype() {
            DType::BF16 => in_tasks(x, weight, widened_dots::<bf16>)?,
            DType::F16 => in_tasks(x, weight, widened_dots::<f16>)?,
            _ => in_tasks(x, weight, |x, weight, result| {
                dots(x, Matrix::new(weight, inputs), result, weight.len() / inputs);
            })?,
        };
        if let Some(bias) = all.get(1) {
            result.chunks_mut(outputs).for_each(|row| math::add_to(row, bias));
        }
        Ok(result)
    })?
}

/// `multiply` is given some rows of the weight, and fills a matrix with a column for each.
fn in_tasks<N: WithDType>(
    x: Matrix<'_>,
    weight: &Tensor,
    multiply: impl Fn(Matrix<'_>, &[N], &mut [f32]) + Sync,
) -> Result<Vec<f32>> {
    let (outputs, inputs) = weight.dims2()?;
    let even_weights = (outputs * inputs).div_ceil(2 * threads::count());
    let task_weights = even_weights.clamp(threads::TASK, MOST_TASK_WEIGHTS);
    let task_outputs = task_weights.div_ceil(inputs).next_multiple_of(STREAMS);
    let parts = with_slices([weight], |all| {
        threads::map(all[0].chunks(task_outputs * inputs), |weight| {
            let mut part = vec![0.0; x.rows * (weight.len() / inputs)];
            multiply(x, weight, &mut part);
            part
        })
    })?;
    let mut result = Vec::with_capacity(x.rows * outputs);
    for row in 0..x.rows {
        for part in &parts {
            let width = part.len() / x.rows;
            result.extend_from_slice(&part[row * width..][..width]);
        }
    }
    Ok(result)
}

/// Widens a few rows of the weight at a time, which stay in the first-level cache.
fn widened_dots<H: Half>(x: Matrix<'_>, weight: &[H], result: &mut [f32]) {
    let outputs = weight.len() / x.columns;
    let mut buffer = vec![0.0; STREAMS * x.columns];
    for (first, narrow) in (0..).step_by(STREAMS).zip(weight.chunks(buffer.len())) {
        let wide = &mut buffer[..narrow.len()];
        H::widen(narrow, wide);
        dots(x, Matrix::new(wide, x.columns), &mut result[first..], outputs);
    }
}
