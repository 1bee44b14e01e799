//! A linear layer on a few rows, as in decoding. A task takes some rows of the weight, and reads them
//! once and in their own type.

use candle_core::{DType, Result, Tensor, WithDType};
use half::{bf16, f16};

use super::dots::{STREAMS, dots};
use super::half_precision::{Widen, with_floats};
use super::matrix::Matrix;
use super::slices::with_slices;
use super::{math, threads};

/// With more rows, packing the weight for a matrix product pays.
pub(super) const MOST_ROWS: usize = 16;
/// Each task starts new streams from memory, which are slow to get going, so tasks are long.
const MOST_TASK_WEIGHTS: usize = 1 << 18;

pub(super) fn project(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Vec<f32>> {
    let (outputs, inputs) = weight.dims2()?;
    with_floats([x].into_iter().chain(bias), |all| {
        let x = Matrix::new(all[0], inputs);
        let mut result = match weight.dtype() {
            DType::BF16 => multiply::<bf16>(x, weight)?,
            DType::F16 => multiply::<f16>(x, weight)?,
            _ => multiply::<f32>(x, weight)?,
        };
        if let Some(bias) = all.get(1) {
            result.chunks_mut(outputs).for_each(|row| math::add_to(row, bias));
        }
        Ok(result)
    })?
}

fn multiply<N: Widen + WithDType>(x: Matrix<'_>, weight: &Tensor) -> Result<Vec<f32>> {
    let (outputs, inputs) = weight.dims2()?;
    let rounds = (outputs * inputs).div_ceil(threads::count() * MOST_TASK_WEIGHTS);
    let even_outputs = outputs.div_ceil(rounds * threads::count());
    let task_outputs = even_outputs.max(threads::TASK / inputs).next_multiple_of(STREAMS);
    let parts = with_slices([weight], |all: &[&[N]]| {
        threads::map(all[0].chunks(task_outputs * inputs), |weight| {
            let weight = Matrix::new(weight, inputs);
            let mut part = vec![0.0; x.rows * weight.rows];
            dots(x, weight, &mut part);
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
