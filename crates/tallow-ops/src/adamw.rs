//! The arithmetic of an optimizer's step. Nothing here has a backward pass, or waits for a device.

use candle_core::{DType, Device, Result, Tensor, Var, bail};
use candle_nn::ParamsAdamW;

use crate::cpu::{math, threads, vectorised, with_floats, with_floats_mut};
use crate::operation::{check_same_device, is_fused, wide_type, widen};

/// The norm of all the tensors' numbers together: a scalar on the first one's device, in `f32` at least.
pub fn joint_norm(tensors: &[&Tensor]) -> Result<Tensor> {
    let Some(first) = tensors.first() else { return Tensor::new(0f32, &Device::Cpu) };
    if tensors.iter().all(|tensor| is_fused(tensor)) {
        let squares = tensors.iter().map(|&tensor| with_floats([tensor], |all| squares(all[0])));
        return Tensor::new(squares.sum::<Result<f64>>()?.sqrt() as f32, &Device::Cpu);
    }
    let squares = tensors.iter().map(|tensor| {
        let sum = widen(&tensor.detach())?.sqr()?.sum_all()?;
        sum.to_dtype(wide_type(first.dtype()))?.to_device(first.device())
    });
    Tensor::stack(&squares.collect::<Result<Vec<_>>>()?, 0)?.sum_all()?.sqrt()
}

fn squares(values: &[f32]) -> f64 {
    let sums =
        threads::map(values.chunks(threads::TASK), |part| vectorised!(math::dot(part, part)));
    sums.into_iter().map(f64::from).sum()
}

/// AdamW's step number `step`, from 1, in place on a weight and its first and second moments.
///
/// Those three are `f32` or `f64`: half precision would lose the update. The gradient is of any float
/// type, and is first multiplied by `scale`, a scalar such as the factor of clipping.
pub fn adamw_step(
    weight: &Var,
    moments: [&Var; 2],
    gradient: &Tensor,
    scale: Option<&Tensor>,
    params: &ParamsAdamW,
    step: u64,
) -> Result<()> {
    check(weight, moments, gradient, step)?;
    let update = Update::new(params, step);
    if !is_fused(weight) {
        return update.plain(weight, moments, gradient, scale);
    }
    let scale = scale.map_or(Ok(1.0), |scale| scale.to_dtype(DType::F32)?.to_scalar())?;
    with_floats([gradient], |gradient| {
        with_floats_mut(weight, |weight| {
            with_floats_mut(moments[0], |first| {
                with_floats_mut(moments[1], |second| {
                    update.fused([weight, first, second], gradient[0], scale);
                    Ok(())
                })
            })
        })
    })?
}

fn check(weight: &Var, moments: [&Var; 2], gradient: &Tensor, step: u64) -> Result<()> {
    let dtype = wide_type(weight.dtype());
    if step == 0 || [weight, moments[0], moments[1]].iter().any(|var| var.dtype() != dtype) {
        bail!("AdamW: needs a step from 1, and a weight and moments that are all f32 or all f64");
    }
    let all = [weight.as_tensor(), moments[0], moments[1], gradient];
    let storages = all.map(|tensor| std::ptr::from_ref(&*tensor.storage_and_layout().0));
    for (place, tensor) in all.into_iter().enumerate() {
        check_same_device("AdamW", weight, tensor)?;
        if tensor.shape() != weight.shape() || storages[..place].contains(&storages[place]) {
            bail!(
                "AdamW: a weight, its moments and its gradient must be four tensors of one shape"
            );
        }
    }
    Ok(())
}

/// One step's factors, in the order of PyTorch's arithmetic.
struct Update {
    betas: [f64; 2],
    kept: f64,
    rate: f64,
    root_correction: f64,
    eps: f64,
}

impl Update {
    fn new(&ParamsAdamW { lr, beta1, beta2, eps, weight_decay }: &ParamsAdamW, step: u64) -> Self {
        let correction = |beta: f64| 1.0 - beta.powf(step as f64);
        Self {
            betas: [beta1, beta2],
            kept: 1.0 - lr * weight_decay,
            rate: lr / correction(beta1),
            root_correction: correction(beta2).sqrt().recip(),
            eps,
        }
    }

    fn fused(&self, state: [&mut [f32]; 3], gradient: &[f32], scale: f32) {
        let [weight, first, second] = state.map(|values| values.chunks_mut(threads::TASK));
        let tasks = weight.zip(first).zip(second).zip(gradient.chunks(threads::TASK));
        threads::map(tasks, |(((weight, first), second), gradient)| {
            vectorised!(self.kernel(weight, [first, second], gradient, scale));
        });
    }

    #[inline(always)]
    fn kernel(
        &self,
        weight: &mut [f32],
        [first, second]: [&mut [f32]; 2],
        gradient: &[f32],
        scale: f32,
    ) {
        let old = self.betas.map(|beta| beta as f32);
        let new = self.betas.map(|beta| (1.0 - beta) as f32);
        let [kept, rate, root_correction, eps] =
            [self.kept, self.rate, self.root_correction, self.eps].map(|factor| factor as f32);
        let moments = first.iter_mut().zip(second);
        for ((weight, gradient), (first, second)) in weight.iter_mut().zip(gradient).zip(moments) {
            let gradient = gradient * scale;
            *first = old[0] * *first + new[0] * gradient;
            *second = old[1] * *second + new[1] * gradient * gradient;
            *weight = kept * *weight - rate * *first / (second.sqrt() * root_correction + eps);
        }
    }

    fn plain(
        &self,
        weight: &Var,
        moments: [&Var; 2],
        gradient: &Tensor,
        scale: Option<&Tensor>,
    ) -> Result<()> {
        let mut gradient = gradient.detach().to_dtype(weight.dtype())?;
        if let Some(scale) = scale {
            let scale = scale.detach().to_dtype(weight.dtype())?.to_device(weight.device())?;
            gradient = gradient.broadcast_mul(&scale)?;
        }
        for ((moment, beta), new) in
            moments.into_iter().zip(self.betas).zip([&gradient, &gradient.sqr()?])
        {
            moment.set(&((moment.detach() * beta)? + (new * (1.0 - beta))?)?)?;
        }
        let spread = moments[1].detach().sqrt()?.affine(self.root_correction, self.eps)?;
        let change = ((moments[0].detach() * self.rate)? / spread)?;
        weight.set(&((weight.detach() * self.kept)? - change)?)
    }
}
