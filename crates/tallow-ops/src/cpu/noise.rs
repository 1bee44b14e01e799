use candle_core::{Result, Tensor};

use super::half_precision::with_floats;
use super::slices::flat;
use super::{Cpu, threads, vectorised};
use crate::graph::{Forward, Gradients, Pass};
use crate::noise::draw::Draw;
use crate::noise::dropout::Dropout;
use crate::operation::Backend;

/// Flat, in `f32`.
pub(crate) fn draw(draw: Draw, count: usize) -> Result<Tensor> {
    flat(threads::fill(count, threads::TASK, |start, numbers| fill(draw, start, numbers)))
}

fn fill(draw: Draw, start: usize, numbers: &mut [f32]) {
    vectorised!(draw.fill(start, numbers));
}

impl Backend<Cpu> for Dropout {
    fn forward(&self, _: &Cpu, inputs: &[Tensor]) -> Result<Forward> {
        Ok(Forward::new(self.masked_on_cpu(&inputs[0])?))
    }

    fn backward(&self, _: &Cpu, pass: &Pass<'_>) -> Result<Gradients> {
        Ok(vec![Some(self.masked_on_cpu(pass.gradient()?)?)])
    }
}

impl Dropout {
    fn masked_on_cpu(&self, x: &Tensor) -> Result<Tensor> {
        flat(with_floats([x], |all| {
            threads::fill(all[0].len(), threads::TASK, |start, numbers| {
                fill(self.mask, start, numbers);
                vectorised!(for (number, x) in numbers.iter_mut().zip(&all[0][start..]) {
                    *number *= x;
                });
            })
        })?)
    }
}
