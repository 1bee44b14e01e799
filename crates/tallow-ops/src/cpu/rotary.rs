use candle_core::{Result, Tensor};

use super::half_precision::with_floats;
use super::slices::flat;
use super::{Cpu, threads, vectorised};
use crate::Rotary;
use crate::graph::{Forward, Gradients, Pass};
use crate::operation::Backend;
use crate::rotary::{Positions, Rotation, Turn};

impl Backend<Cpu> for Rotation {
    fn forward(&self, _: &Cpu, inputs: &[Tensor]) -> Result<Forward> {
        Ok(Forward::new(self.turn_on_cpu(&inputs[0], Turn::Forward)?))
    }

    fn backward(&self, _: &Cpu, pass: &Pass<'_>) -> Result<Gradients> {
        Ok(vec![Some(self.turn_on_cpu(pass.gradient()?, Turn::Back)?)])
    }
}

impl Rotation {
    fn turn_on_cpu(&self, x: &Tensor, turn: Turn) -> Result<Tensor> {
        // Without given positions, every row has the same.
        let positions = match self.positions() {
            Positions::Given(given) => given.on_host()?,
            Positions::From(first) => (first as u32..).take(self.length).collect(),
        };
        flat(with_floats([x], |all| self.turn_tokens(all[0], &positions, turn))?)
    }

    fn turn_tokens(&self, x: &[f32], positions: &[u32], turn: Turn) -> Vec<f32> {
        threads::fill(x.len(), threads::rows_task(self.width), |start, rows| {
            rows.copy_from_slice(&x[start..start + rows.len()]);
            vectorised!(
                for (token, row) in (start / self.width..).zip(rows.chunks_mut(self.width)) {
                    let position = positions[token % positions.len()] as usize;
                    for head in row.chunks_mut(self.rotary.head_width) {
                        turn_head(&self.rotary, head, position, turn);
                    }
                }
            );
        })
    }
}

#[inline(always)]
pub(super) fn turn_head(rotary: &Rotary, head: &mut [f32], position: usize, turn: Turn) {
    let width = rotary.head_width;
    let (cos, sin) = rotary.table[position * width..][..width].split_at(width / 2);
    let sign = if let Turn::Back = turn { -1.0 } else { 1.0 };
    let angles = cos.iter().zip(sin);
    if rotary.is_interleaved {
        for ([a, b], (&cos, sin)) in head.as_chunks_mut().0.iter_mut().zip(angles) {
            turn_pair(a, b, cos, sign * sin);
        }
    } else {
        let (first, second) = head.split_at_mut(width / 2);
        for ((a, b), (&cos, sin)) in first.iter_mut().zip(second).zip(angles) {
            turn_pair(a, b, cos, sign * sin);
        }
    }
}

#[inline(always)]
fn turn_pair(a: &mut f32, b: &mut f32, cos: f32, sin: f32) {
    let turned_a = *a * cos - *b * sin;
    *b = *b * cos + *a * sin;
    *a = turned_a;
}
