use candle_core::{D, Module, Result, Tensor, bail};
use candle_nn::VarBuilder;

use crate::graph::{Forward, Gradients, Pass};
use crate::operation::{Backend, Operation, Plain, apply, apply_with_outputs};
use crate::tensors::{as_rows, widen, width_of};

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

    /// Gives `x + branch` and the norm of that sum, in one pass each way. It takes the place of a
    /// residual's addition and the norm after it.
    pub fn forward_sum(&self, x: &Tensor, branch: &Tensor) -> Result<(Tensor, Tensor)> {
        self.norm().of_sum(x, branch, &self.weight, None)
    }

    fn norm(&self) -> Norm {
        Norm { width: self.weight.elem_count(), eps: self.eps, is_centred: false, is_of_sum: false }
    }
}

impl Module for RmsNorm {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        self.norm().of(x, &self.weight, None)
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

    /// As [`RmsNorm::forward_sum`].
    pub fn forward_sum(&self, x: &Tensor, branch: &Tensor) -> Result<(Tensor, Tensor)> {
        self.norm().of_sum(x, branch, &self.weight, self.bias.as_ref())
    }

    fn norm(&self) -> Norm {
        Norm { width: self.weight.elem_count(), eps: self.eps, is_centred: true, is_of_sum: false }
    }
}

impl Module for LayerNorm {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        self.norm().of(x, &self.weight, self.bias.as_ref())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Norm {
    pub(crate) width: usize,
    pub(crate) eps: f64,
    pub(crate) is_centred: bool,
    /// Whether a branch is added first. The sum is then a second output.
    pub(crate) is_of_sum: bool,
}

/// A norm's inputs, or their gradients. As a list they come in this order, without the absent ones.
pub(crate) struct NormInputs<T> {
    pub(crate) x: T,
    pub(crate) branch: Option<T>,
    pub(crate) weight: T,
    pub(crate) bias: Option<T>,
}

impl Norm {
    fn of(self, x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        self.check_fit(x, weight, bias)?;
        let inputs: Vec<_> = [x, weight].into_iter().chain(bias).collect();
        apply(self, &inputs, x.shape().clone())
    }

    fn of_sum(
        self,
        x: &Tensor,
        branch: &Tensor,
        weight: &Tensor,
        bias: Option<&Tensor>,
    ) -> Result<(Tensor, Tensor)> {
        self.check_fit(x, weight, bias)?;
        if x.shape() != branch.shape() {
            bail!("{}: the shapes {:?} and {:?} differ", self.name(), x.shape(), branch.shape());
        }
        let inputs: Vec<_> = [x, branch, weight].into_iter().chain(bias).collect();
        let shapes = [x.shape().clone(), x.shape().clone()];
        let [normalised, sum] =
            apply_with_outputs(Self { is_of_sum: true, ..self }, &inputs, shapes)?;
        Ok((sum, normalised))
    }

    fn check_fit(&self, x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<()> {
        let width = width_of(self.name(), x)?;
        if let Some(other) = [weight].into_iter().chain(bias).find(|other| other.dims() != [width])
        {
            bail!(
                "{}: an input of shape {:?} does not fit a weight or bias of {:?}",
                self.name(),
                x.shape(),
                other.shape()
            );
        }
        Ok(())
    }

    pub(crate) fn named<T: Clone>(&self, inputs: &[T]) -> NormInputs<T> {
        let weight = 1 + usize::from(self.is_of_sum);
        NormInputs {
            x: inputs[0].clone(),
            branch: self.is_of_sum.then(|| inputs[1].clone()),
            weight: inputs[weight].clone(),
            bias: inputs.get(weight + 1).cloned(),
        }
    }

    /// Saves the weight, then `statistics` if there are any, and last the rows that were normalised.
    pub(crate) fn forward_giving(
        &self,
        normalised: Tensor,
        sum: Option<Tensor>,
        inputs: &NormInputs<Tensor>,
        statistics: Option<&Tensor>,
    ) -> Forward {
        let mut forward = Forward::new(normalised).saving([&inputs.weight]).saving(statistics);
        let Some(sum) = sum else { return forward.saving([&inputs.x]) };
        forward.outputs.push(sum);
        forward.saving_output(1)
    }

    /// With a branch, `x` and the branch both get the gradient of the rows, which are their sum.
    pub(crate) fn gradients(&self, rows: Tensor, weight: Tensor, bias: Tensor) -> Gradients {
        let branch = self.is_of_sum.then(|| rows.clone());
        [rows].into_iter().chain(branch).chain([weight, bias]).map(Some).collect()
    }
}

impl Operation for Norm {
    fn name(&self) -> &'static str {
        if self.is_centred { "layer norm" } else { "RMS norm" }
    }
}

impl Backend<Plain> for Norm {
    fn forward(&self, _: &Plain, inputs: &[Tensor]) -> Result<Forward> {
        let inputs = self.named(inputs);
        let sum = inputs.branch.as_ref().map(|branch| &inputs.x + branch).transpose()?;
        let (normalised, _) = self.plain_normalised(sum.as_ref().unwrap_or(&inputs.x))?;
        let mut output = normalised.broadcast_mul(&widen(&inputs.weight)?)?;
        if let Some(bias) = &inputs.bias {
            output = output.broadcast_add(&widen(bias)?)?;
        }
        Ok(self.forward_giving(output, sum, &inputs, None))
    }

    fn backward(&self, _: &Plain, pass: &Pass<'_>) -> Result<Gradients> {
        let weight = widen(&pass.saved[0])?;
        let (normalised, spread) = self.plain_normalised(&pass.saved[1])?;
        let gradient = widen(&as_rows(pass.gradient()?)?)?;

        let weighted = gradient.broadcast_mul(&weight)?;
        let along =
            normalised.broadcast_mul(&(&weighted * &normalised)?.mean_keepdim(D::Minus1)?)?;
        let mut rows_gradient = (self.centred(weighted)? - along)?.broadcast_div(&spread)?;
        if let Some(Some(sum_gradient)) = pass.gradients.get(1) {
            rows_gradient = (rows_gradient + widen(&as_rows(sum_gradient)?)?)?;
        }
        Ok(self.gradients(rows_gradient, (&gradient * &normalised)?.sum(0)?, gradient.sum(0)?))
    }
}

impl Norm {
    fn centred(&self, rows: Tensor) -> Result<Tensor> {
        if self.is_centred { rows.broadcast_sub(&rows.mean_keepdim(D::Minus1)?) } else { Ok(rows) }
    }

    /// The normalised rows, and what each was divided by. The rows are centred first, since a variance
    /// that is the difference of two squares cancels where the mean is large.
    fn plain_normalised(&self, x: &Tensor) -> Result<(Tensor, Tensor)> {
        let centred = self.centred(widen(&as_rows(x)?)?)?;
        let spread = (centred.sqr()?.mean_keepdim(D::Minus1)? + self.eps)?.sqrt()?;
        Ok((centred.broadcast_div(&spread)?, spread))
    }
}
