//! The arithmetic of an optimizer's step. Nothing here has a backward pass, or waits for a device.

use candle_core::{DType, Device, Result, Tensor, Var, bail};
use candle_nn::ParamsAdamW;

use crate::adamw_update::{AdamWParameter, CLIPPING_EPS, Update};
use crate::cpu;
use crate::path::Path;
use crate::tensors::{check_same_device, share_storage, wide_type, widen};

/// The norm of all the tensors' numbers together: a scalar on the first one's device, in `f32` at least.
pub fn joint_norm(tensors: &[&Tensor]) -> Result<Tensor> {
    Ok(norm_and_clipping(tensors, None)?.0)
}

/// Takes AdamW's step number `step`, counted from 1, in place on all parameters. On CUDA it takes a
/// few launches, however many parameters there are.
///
/// Gives the gradients' [`joint_norm`]. With `max_norm`, the step uses the gradients clipped to
/// that norm.
pub fn adamw_step(
    parameters: &[AdamWParameter<'_>],
    max_norm: Option<f64>,
    params: &ParamsAdamW,
    step: u64,
) -> Result<Tensor> {
    for parameter in parameters {
        parameter.check(step)?;
    }
    let gradients: Vec<_> = parameters.iter().map(|parameter| parameter.gradient).collect();
    let (norm, scale) = norm_and_clipping(&gradients, max_norm)?;
    Update::new(params, step).apply(parameters, scale.as_ref())?;
    Ok(norm)
}

/// The path that takes all these tensors, which is the plain one if they differ.
fn common_path(tensors: &[&Tensor]) -> Result<Path> {
    let device = tensors[0].device();
    let is_alike = |tensor: &&Tensor| {
        let has_kernels = [DType::F32, DType::BF16, DType::F16].contains(&tensor.dtype());
        has_kernels && tensor.device().same_device(device)
    };
    if tensors.iter().all(is_alike) { Path::of(device, DType::F32) } else { Ok(Path::Plain) }
}

/// The joint norm and, with `max_norm`, the factor that clips to it.
fn norm_and_clipping(
    tensors: &[&Tensor],
    max_norm: Option<f64>,
) -> Result<(Tensor, Option<Tensor>)> {
    if tensors.is_empty() {
        return Ok((Tensor::new(0f32, &Device::Cpu)?, None));
    }
    let norm = match common_path(tensors)? {
        Path::Cuda(cuda) => return cuda.norm_and_clipping(tensors, max_norm),
        Path::Cpu => cpu::joint_norm(tensors)?,
        Path::Plain => plain_joint_norm(tensors)?,
    };
    let Some(max_norm) = max_norm else { return Ok((norm, None)) };
    let scale = ((&norm + CLIPPING_EPS)?.recip()? * max_norm)?.minimum(1.0)?;
    Ok((norm, Some(scale)))
}

fn plain_joint_norm(tensors: &[&Tensor]) -> Result<Tensor> {
    let first = tensors[0];
    let mut squares = vec![Tensor::zeros((), wide_type(first.dtype()), first.device())?];
    for tensor in tensors.iter().filter(|tensor| tensor.elem_count() > 0) {
        let sum = widen(&tensor.detach())?.sqr()?.sum_all()?;
        squares.push(sum.to_dtype(wide_type(first.dtype()))?.to_device(first.device())?);
    }
    Tensor::stack(&squares, 0)?.sum_all()?.sqrt()
}

impl AdamWParameter<'_> {
    fn check(&self, step: u64) -> Result<()> {
        let dtype = wide_type(self.weight.dtype());
        let [first, second] = self.moments;
        if step == 0 || [self.wide_weight(), first, second].iter().any(|var| var.dtype() != dtype) {
            bail!(
                "AdamW: needs a step from 1, and a weight and moments that are all f32 or all f64"
            );
        }
        if self.master.is_some() && ![DType::BF16, DType::F16].contains(&self.weight.dtype()) {
            bail!("AdamW: only a weight in half precision has a master");
        }
        let mut tensors = vec![self.weight.as_tensor(), first, second, self.gradient];
        tensors.extend(self.master.map(Var::as_tensor));
        for (position, tensor) in tensors.iter().enumerate() {
            check_same_device("AdamW", self.weight, tensor)?;
            let is_shared = tensors[..position].iter().any(|other| share_storage(tensor, other));
            if tensor.shape() != self.weight.shape() || is_shared {
                bail!(
                    "AdamW: a weight, its moments and its gradient must be four tensors of one shape"
                );
            }
        }
        Ok(())
    }
}

impl Update {
    fn apply(&self, parameters: &[AdamWParameter<'_>], scale: Option<&Tensor>) -> Result<()> {
        let mut parameters = parameters.to_vec();
        parameters.retain(|parameter| parameter.weight.elem_count() > 0);
        let is_alike = |one: &AdamWParameter<'_>, other: &AdamWParameter<'_>| {
            one.weight.dtype() == other.weight.dtype()
                && one.weight.device().same_device(other.weight.device())
        };
        while let Some(&first) = parameters.first() {
            let alike: Vec<_> =
                parameters.extract_if(.., |other| is_alike(&first, other)).collect();
            let device = first.weight.device();
            let wide = wide_type(first.weight.dtype());
            let scale = match scale {
                Some(scale) => Some(scale.detach().to_dtype(wide)?.to_device(device)?),
                None => None,
            };
            let scale = scale.as_ref();
            match Path::of(device, wide)? {
                Path::Cuda(cuda) => cuda.adamw(self, &alike, scale)?,
                Path::Cpu => alike.iter().try_for_each(|one| cpu::adamw(self, one, scale))?,
                Path::Plain => alike.iter().try_for_each(|one| self.apply_plainly(one, scale))?,
            }
        }
        Ok(())
    }

    fn apply_plainly(&self, parameter: &AdamWParameter<'_>, scale: Option<&Tensor>) -> Result<()> {
        let wide = parameter.wide_weight();
        let mut old = wide.detach();
        if parameter.master.is_some() {
            let weight = parameter.weight.detach();
            let is_current = old.to_dtype(weight.dtype())?.eq(&weight)?;
            old = is_current.where_cond(&old, &widen(&weight)?)?;
        }
        let mut gradient = parameter.gradient.detach().to_dtype(wide.dtype())?;
        if let Some(scale) = scale {
            gradient = gradient.broadcast_mul(scale)?;
        }
        let [first, second] = parameter.moments;
        move_average(first, self.betas[0], &gradient)?;
        move_average(second, self.betas[1], &gradient.sqr()?)?;
        let denominator = second.detach().sqrt()?.affine(self.root_correction, self.eps)?;
        let change = ((first.detach() * self.rate)? / denominator)?;
        let new = ((old * self.kept_share(parameter))? - change)?;
        wide.set(&new)?;
        if parameter.master.is_some() {
            parameter.weight.set(&new.to_dtype(parameter.weight.dtype())?)?;
        }
        Ok(())
    }
}

fn move_average(average: &Var, beta: f64, new: &Tensor) -> Result<()> {
    average.set(&((average.detach() * beta)? + (new * (1.0 - beta))?)?)
}
