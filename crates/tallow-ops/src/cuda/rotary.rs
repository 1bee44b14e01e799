use candle_core::{DType, Result, Tensor};
use tallow_cuda::Argument::{Struct, Write};
use tallow_cuda::{Kernel, Source};

use super::trial::{Inputs, Trial, Tried};
use super::{Cuda, Grid, PACK, PRELUDE, arguments};
use crate::Rotary;
use crate::graph::{Forward, Gradients, Pass};
use crate::operation::{Backend, Operation};
use crate::rotary::{Positions, Rotation, Turn};

static SOURCE: Source = Source { name: "rotary.cu", parts: &[PRELUDE, include_str!("rotary.cu")] };

pub(super) fn kernel(name: &'static str, dtype: DType) -> Kernel {
    super::kernel(&SOURCE, name, dtype, &[])
}

impl Backend<Cuda> for Rotation {
    fn forward(&self, cuda: &Cuda, inputs: &[Tensor]) -> Result<Forward> {
        Ok(Forward::new(self.turn_on(cuda, &inputs[0], Turn::Forward)?))
    }

    fn backward(&self, cuda: &Cuda, pass: &Pass<'_>) -> Result<Gradients> {
        Ok(vec![Some(self.turn_on(cuda, pass.gradient()?, Turn::Back)?)])
    }
}

impl Rotation {
    fn turn_on(&self, cuda: &Cuda, x: &Tensor, turn: Turn) -> Result<Tensor> {
        let tokens = x.reshape(((), self.length, self.width))?;
        let heads = self.width / self.rotary.head_width;
        cuda.turn(&self.rotary, &tokens, heads, self.positions(), turn)
    }
}

impl Cuda {
    /// `x` is (batch, length, heads × head width). Its first `turned_heads` are turned, and any
    /// others copied.
    pub(super) fn turn(
        &self,
        rotary: &Rotary,
        x: &Tensor,
        turned_heads: usize,
        positions: Positions<'_>,
        turn: Turn,
    ) -> Result<Tensor> {
        let x = x.contiguous()?;
        let (batch, length, width) = x.dims3()?;
        let tokens = batch * length;
        let heads = width / rotary.head_width;
        let (table_positions, half_width) = rotary.cos.dims2()?;
        let (given, first_position) = match positions {
            Positions::From(first) => (None, first),
            Positions::Given(given) => (Some(&given.values), 0),
        };
        let direction = if let Turn::Back = turn { -1.0 } else { 1.0 };
        let tables = arguments![
            &rotary.cos,
            &rotary.sin,
            table_positions,
            half_width,
            rotary.is_interleaved
        ];
        let output = self.unwritten_like(&x)?;
        self.launch(
            kernel("rotary_turn", x.dtype()),
            Grid::threads(tokens * heads * half_width.div_ceil(PACK)),
            arguments![
                &x,
                Write(&output),
                Struct(tables),
                given,
                first_position,
                length,
                tokens,
                heads,
                turned_heads,
                direction
            ],
        )?;
        Ok(output)
    }
}

impl Tried for Rotation {
    fn trial(&self, _: &Cuda, _: DType) -> Option<Trial> {
        Some(Trial::new(self.name(), try_kernels))
    }
}

fn try_kernels(inputs: &Inputs) -> Result<Vec<Tensor>> {
    let given = inputs.integers(&[2, 5], |token| token * 7 % 9)?;
    let mut tensors = Vec::new();
    for (head_width, positions) in [(32, None), (6, Some(&given))] {
        let by_halves = Rotary::new(head_width, 9, 100.0, &inputs.device)?;
        for rotary in [by_halves.clone(), by_halves.interleaved()] {
            let turn = |x: &[Tensor]| rotary.forward(&x[0], positions);
            tensors.extend(inputs.differentiate(&[&[2, 5, 3 * head_width]], turn)?);
        }
    }
    Ok(tensors)
}
