use candle_core::{D, DType, Module, Result, Tensor, bail};
use candle_nn::VarBuilder;

use crate::cpu::{math, threads, vectorised};
use crate::operation::{Operation, Pass, apply, as_rows, widen, width_of};

/// Divides by the root mean square of the last axis, and multiplies by a weight.
#[derive(Clone, Debug)]
pub struct RmsNorm {
    weight: Tensor,
    eps: f64,
}

impl RmsNorm {
    /// With the name and first values of [`candle_nn::rms_norm`].
    pub fn new(width: usize, eps: f64, builder: VarBuilder<'_>) -> Result<Self> {
        let layer = candle_nn::rms_norm(width, eps, builder)?.into_inner();
        Ok(Self::from_weight(layer.weight().clone(), eps))
    }

    /// `eps` is added to the mean square.
    pub fn from_weight(weight: Tensor, eps: f64) -> Self {
        Self { weight, eps }
    }
}

impl Module for RmsNorm {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        Norm { width: self.weight.elem_count(), eps: self.eps, is_centred: false }
            .of(&[x, &self.weight])
    }
}

/// Gives the last axis a mean of 0 and a variance of 1, then multiplies by a weight and adds a bias.
#[derive(Clone, Debug)]
pub struct LayerNorm {
    weight: Tensor,
    bias: Option<Tensor>,
    eps: f64,
}

impl LayerNorm {
    /// With the names and first values of [`candle_nn::layer_norm()`].
    pub fn new(width: usize, eps: f64, builder: VarBuilder<'_>) -> Result<Self> {
        let layer = candle_nn::layer_norm(width, eps, builder)?;
        Ok(Self::from_weights(layer.weight().clone(), layer.bias().cloned(), eps))
    }

    /// `eps` is added to the variance.
    pub fn from_weights(weight: Tensor, bias: Option<Tensor>, eps: f64) -> Self {
        Self { weight, bias, eps }
    }
}

impl Module for LayerNorm {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let inputs: Vec<_> = [x, &self.weight].into_iter().chain(&self.bias).collect();
        Norm { width: self.weight.elem_count(), eps: self.eps, is_centred: true }.of(&inputs)
    }
}

/// Its inputs are `x`, the weight, and perhaps a bias.
struct Norm {
    width: usize,
    eps: f64,
    is_centred: bool,
}

impl Norm {
    fn of(self, inputs: &[&Tensor]) -> Result<Tensor> {
        let width = width_of(self.name(), inputs[0])?;
        if let Some(other) = inputs[1..].iter().find(|other| other.dims() != [width]) {
            bail!(
                "{}: an input of shape {:?} does not fit a weight or bias of {:?}",
                self.name(),
                inputs[0].shape(),
                other.shape()
            );
        }
        apply(self, inputs, inputs[0].shape().clone())
    }

    /// Gives the factor that it scaled by.
    #[inline(always)]
    fn normalise(&self, x: &[f32], normal: &mut [f32]) -> f32 {
        let count = self.width as f32;
        let mean = if self.is_centred { math::sum(x) / count } else { 0.0 };
        let factor = (math::squares_around(x, mean) / count + self.eps as f32).sqrt().recip();
        for (normal, x) in normal.iter_mut().zip(x) {
            *normal = (x - mean) * factor;
        }
        factor
    }

    #[inline(always)]
    fn forward_rows(&self, x: &[f32], weight: &[f32], bias: &[f32], rows: &mut [f32]) {
        for (row, x) in rows.chunks_mut(self.width).zip(x.chunks(self.width)) {
            self.normalise(x, row);
            row.iter_mut().zip(weight).for_each(|(value, weight)| *value *= weight);
            math::add_to(row, bias);
        }
    }

    /// Writes the gradient of some rows, and gives their part of the weight's and the bias's.
    #[inline(always)]
    fn backward_rows(
        &self,
        pass: &Pass<'_, &[f32]>,
        start: usize,
        rows: &mut [f32],
    ) -> [Vec<f32>; 2] {
        let width = self.width;
        let [mut normal, mut of_weight, mut of_bias] = [(); 3].map(|()| vec![0.0; width]);
        for (row, start) in rows.chunks_mut(width).zip((start..).step_by(width)) {
            let gradient = &pass.gradient[start..][..width];
            let factor = self.normalise(&pass.inputs[0][start..][..width], &mut normal);
            math::add_to(&mut of_bias, gradient);
            for ((sum, gradient), normal) in of_weight.iter_mut().zip(gradient).zip(&normal) {
                *sum += gradient * normal;
            }
            for ((value, gradient), weight) in row.iter_mut().zip(gradient).zip(pass.inputs[1]) {
                *value = gradient * weight;
            }
            let mean = if self.is_centred { math::sum(row) / width as f32 } else { 0.0 };
            let along = math::dot(row, &normal) / width as f32;
            for (value, normal) in row.iter_mut().zip(&normal) {
                *value = (*value - mean - normal * along) * factor;
            }
        }
        [of_weight, of_bias]
    }

    fn centred(&self, rows: Tensor) -> Result<Tensor> {
        if self.is_centred { rows.broadcast_sub(&rows.mean_keepdim(D::Minus1)?) } else { Ok(rows) }
    }

    /// The normalised rows, and what each was divided by.
    fn plain_normalised(&self, x: &Tensor) -> Result<(Tensor, Tensor)> {
        let centred = self.centred(widen(&as_rows(x)?)?)?;
        let spread = (centred.sqr()?.mean_keepdim(D::Minus1)? + self.eps)?.sqrt()?;
        Ok((centred.broadcast_div(&spread)?, spread))
    }
}

impl Operation for Norm {
    fn name(&self) -> &'static str {
        if self.is_centred { "layer norm" } else { "RMS norm" }
    }

    fn fused(&self, inputs: &[&[f32]]) -> Vec<f32> {
        let bias = inputs.get(2).copied().unwrap_or_default();
        threads::fill(inputs[0].len(), threads::rows_task(self.width), |start, rows| {
            vectorised!(self.forward_rows(&inputs[0][start..], inputs[1], bias, rows));
        })
    }

    fn fused_backward(&self, pass: &Pass<'_, &[f32]>) -> Vec<Option<Vec<f32>>> {
        const LEAST_TASK_ROWS: usize = 32;
        let task = threads::rows_task(self.width).max(LEAST_TASK_ROWS * self.width);
        let (of_x, parts) = threads::fill_and_collect(pass.gradient.len(), task, |start, rows| {
            vectorised!(self.backward_rows(pass, start, rows))
        });
        let total = |which: usize| {
            Some(threads::sum_in_order(self.width, parts.iter().map(|part| &part[which][..])))
        };
        vec![Some(of_x), total(0), total(1)]
    }

    fn plain(&self, inputs: &[Tensor]) -> Result<Tensor> {
        let weight = inputs[1].contiguous()?;
        let bias = inputs.get(2).map(Tensor::contiguous).transpose()?;
        // candle has no kernel for f64. Its layer norm takes the variance as a difference of two
        // squares, which cancel where the mean is large, so the rows are centred first.
        let scaled = if weight.dtype() == DType::F64 {
            self.plain_normalised(&inputs[0])?.0.broadcast_mul(&weight)?
        } else if self.is_centred {
            let rows = self.centred(widen(&inputs[0])?)?.contiguous()?;
            candle_nn::ops::rms_norm(&rows, &widen(&weight)?, self.eps as f32)?
        } else {
            candle_nn::ops::rms_norm(&inputs[0].contiguous()?, &weight, self.eps as f32)?
        };
        match bias {
            Some(bias) => scaled.broadcast_add(&widen(&bias)?),
            None => Ok(scaled),
        }
    }

    fn plain_backward(&self, pass: &Pass<'_, &Tensor>) -> Result<Vec<Option<Tensor>>> {
        let (normal, spread) = self.plain_normalised(pass.inputs[0])?;
        let gradient = widen(&as_rows(pass.gradient)?)?;
        let of_x = || {
            let weighted = gradient.broadcast_mul(&widen(pass.inputs[1])?)?;
            let along = normal.broadcast_mul(&(&weighted * &normal)?.mean_keepdim(D::Minus1)?)?;
            (self.centred(weighted)? - along)?.broadcast_div(&spread)
        };
        let gradients = [
            pass.gradient_of(0, of_x),
            pass.gradient_of(1, || (&gradient * &normal)?.sum(0)),
            pass.gradient_of(2, || gradient.sum(0)),
        ];
        gradients.into_iter().map(Option::transpose).collect()
    }
}
