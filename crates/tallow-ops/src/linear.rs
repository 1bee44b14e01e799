use candle_core::{Module, Result, Tensor, bail};
use candle_nn::VarBuilder;

use crate::cpu::{Matrix, math, multiply, threads, vectorised};
use crate::operation::{Operation, Pass, apply, as_rows, widen, width_of};

/// `x · weightᵀ + bias` along the last axis. A frozen weight costs no product in the backward pass.
#[derive(Clone, Debug)]
pub struct Linear(candle_nn::Linear);

impl Linear {
    /// With the names and first values of [`candle_nn::linear()`].
    pub fn new(inputs: usize, outputs: usize, builder: VarBuilder<'_>) -> Result<Self> {
        candle_nn::linear(inputs, outputs, builder).map(Self)
    }

    /// As [`candle_nn::linear_no_bias`].
    pub fn without_bias(inputs: usize, outputs: usize, builder: VarBuilder<'_>) -> Result<Self> {
        candle_nn::linear_no_bias(inputs, outputs, builder).map(Self)
    }

    /// `weight` is (outputs, inputs), and may be an embedding's.
    pub fn from_weights(weight: Tensor, bias: Option<Tensor>) -> Self {
        Self(candle_nn::Linear::new(weight, bias))
    }

    /// (outputs, inputs).
    pub fn weight(&self) -> &Tensor {
        self.0.weight()
    }

    /// (outputs).
    pub fn bias(&self) -> Option<&Tensor> {
        self.0.bias()
    }
}

impl Module for Linear {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let (outputs, inputs) = self.weight().dims2()?;
        let fits_bias = self.bias().is_none_or(|bias| bias.dims() == [outputs]);
        if width_of("linear", x)? != inputs || outputs == 0 || !fits_bias {
            bail!(
                "linear: an input of shape {:?} does not fit a weight of {:?} and a bias of {:?}",
                x.shape(),
                self.weight().shape(),
                self.bias().map(Tensor::shape)
            );
        }
        let shape = [&x.dims()[..x.rank() - 1], &[outputs]].concat();
        let tensors: Vec<_> = [x, self.weight()].into_iter().chain(self.bias()).collect();
        apply(Projection { inputs, outputs }, &tensors, shape.into())
    }
}

struct Projection {
    inputs: usize,
    outputs: usize,
}

impl Operation for Projection {
    fn name(&self) -> &'static str {
        "linear"
    }

    fn fused(&self, inputs: &[&[f32]]) -> Vec<f32> {
        let x = Matrix::new(inputs[0], self.inputs);
        let weight = Matrix::new(inputs[1], self.inputs);
        multiply(x, weight.transposed(), |_, rows| {
            if let Some(bias) = inputs.get(2) {
                rows.chunks_mut(self.outputs).for_each(|row| row.copy_from_slice(bias));
            }
        })
    }

    fn fused_backward(&self, pass: &Pass<'_, &[f32]>) -> Vec<Option<Vec<f32>>> {
        let x = Matrix::new(pass.inputs[0], self.inputs);
        let weight = Matrix::new(pass.inputs[1], self.inputs);
        let gradient = Matrix::new(pass.gradient, self.outputs);
        // The input's comes last, so that it is still in the cache when it is used.
        let of_bias = pass.gradient_of(2, || column_sums(pass.gradient, self.outputs));
        let of_weight = pass.gradient_of(1, || multiply(gradient.transposed(), x, |_, _| {}));
        vec![pass.gradient_of(0, || multiply(gradient, weight, |_, _| {})), of_weight, of_bias]
    }

    fn plain(&self, inputs: &[Tensor]) -> Result<Tensor> {
        let product = as_rows(&inputs[0])?.matmul(&inputs[1].contiguous()?.t()?)?;
        match inputs.get(2) {
            Some(bias) => product.broadcast_add(bias),
            None => Ok(product),
        }
    }

    fn plain_backward(&self, pass: &Pass<'_, &Tensor>) -> Result<Vec<Option<Tensor>>> {
        let gradient = as_rows(pass.gradient)?;
        let gradients = [
            pass.gradient_of(0, || gradient.matmul(&pass.inputs[1].contiguous()?)),
            pass.gradient_of(1, || gradient.t()?.matmul(&as_rows(pass.inputs[0])?)),
            pass.gradient_of(2, || widen(&gradient)?.sum(0)),
        ];
        gradients.into_iter().map(Option::transpose).collect()
    }
}

fn column_sums(rows: &[f32], width: usize) -> Vec<f32> {
    const TASK_ROWS: usize = 64;
    let parts = threads::map(rows.chunks(TASK_ROWS * width), |rows| {
        let mut sums = vec![0.0; width];
        vectorised!(for row in rows.chunks(width) {
            math::add_to(&mut sums, row);
        });
        sums
    });
    threads::sum_in_order(width, parts.iter().map(Vec::as_slice))
}
