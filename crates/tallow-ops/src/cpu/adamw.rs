//! The gradients' norm, and AdamW's step in one pass over each weight.

use candle_core::{Device, Result, Tensor};

use super::half_precision::{Half, with_floats};
use super::slices::{NumbersMut, with_floats_mut, with_numbers_mut};
use super::{math, threads, vectorised};
use crate::adamw_update::{AdamWParameter, Update};

pub(crate) fn joint_norm(tensors: &[&Tensor]) -> Result<Tensor> {
    let mut squares = 0.0;
    for &tensor in tensors {
        squares += with_floats([tensor], |all| sum_of_squares(all[0]))?;
    }
    Tensor::new(squares.sqrt() as f32, &Device::Cpu)
}

fn sum_of_squares(values: &[f32]) -> f64 {
    let sums =
        threads::map(values.chunks(threads::TASK), |part| vectorised!(math::dot(part, part)));
    sums.into_iter().map(f64::from).sum()
}

pub(crate) fn adamw(
    update: &Update,
    parameter: &AdamWParameter<'_>,
    scale: Option<&Tensor>,
) -> Result<()> {
    let factors = Factors {
        old_shares: update.betas.map(|beta| beta as f32),
        new_shares: update.betas.map(|beta| (1.0 - beta) as f32),
        kept: update.kept_share(parameter) as f32,
        rate: update.rate as f32,
        root_correction: update.root_correction as f32,
        eps: update.eps as f32,
        scale: scale.map_or(Ok(1.0), Tensor::to_scalar)?,
    };
    with_floats([parameter.gradient], |gradient| {
        with_floats_mut(parameter.moments[0], |first| {
            with_floats_mut(parameter.moments[1], |second| {
                with_floats_mut(parameter.wide_weight(), |weight| {
                    let whole = State { weight, first, second, gradient: gradient[0] };
                    factors.step_parameter(whole, parameter)
                })
            })
        })
    })?
}

/// The numbers of a parameter, or of a part of one. The weight is the master, where there is one.
struct State<'a> {
    weight: &'a mut [f32],
    first: &'a mut [f32],
    second: &'a mut [f32],
    gradient: &'a [f32],
}

impl<'a> State<'a> {
    fn tasks(self) -> impl ExactSizeIterator<Item = State<'a>> + Send {
        let moments =
            self.first.chunks_mut(threads::TASK).zip(self.second.chunks_mut(threads::TASK));
        let others = self.weight.chunks_mut(threads::TASK).zip(self.gradient.chunks(threads::TASK));
        moments.zip(others).map(|((first, second), (weight, gradient))| State {
            weight,
            first,
            second,
            gradient,
        })
    }
}

#[derive(Clone, Copy)]
struct Factors {
    /// For each moment, the shares of its old value and of the new term.
    old_shares: [f32; 2],
    new_shares: [f32; 2],
    kept: f32,
    rate: f32,
    root_correction: f32,
    eps: f32,
    scale: f32,
}

impl Factors {
    fn step_parameter(self, whole: State<'_>, parameter: &AdamWParameter<'_>) -> Result<()> {
        if parameter.master.is_none() {
            threads::map(whole.tasks(), |mut part| vectorised!(self.step(&mut part)));
            return Ok(());
        }
        with_numbers_mut(parameter.weight, |narrow| {
            match narrow {
                NumbersMut::BF16(narrow) => self.step_master(whole, narrow),
                NumbersMut::F16(narrow) => self.step_master(whole, narrow),
                NumbersMut::F32(_) => candle_core::bail!("AdamW: a weight in f32 has no master"),
            }
            Ok(())
        })
    }

    fn step_master<H: Half>(self, whole: State<'_>, narrow: &mut [H]) {
        threads::map(whole.tasks().zip(narrow.chunks_mut(threads::TASK)), |(mut part, narrow)| {
            follow_outside_changes(part.weight, narrow);
            vectorised!(self.step(&mut part));
            H::round(part.weight, narrow);
        });
    }

    #[inline(always)]
    fn step(self, state: &mut State<'_>) {
        let moments = state.first.iter_mut().zip(state.second.iter_mut());
        let others = state.weight.iter_mut().zip(state.gradient);
        for ((first, second), (weight, gradient)) in moments.zip(others) {
            let gradient = gradient * self.scale;
            *first = self.old_shares[0] * *first + self.new_shares[0] * gradient;
            *second = self.old_shares[1] * *second + self.new_shares[1] * gradient * gradient;
            let denominator = second.sqrt() * self.root_correction + self.eps;
            *weight = self.kept * *weight - self.rate * *first / denominator;
        }
    }
}

/// Sets the master to the weight, wherever the weight is not the master rounded.
fn follow_outside_changes<H: Half>(master: &mut [f32], weight: &[H]) {
    /// Few enough for the copies below to stay in the first-level cache.
    const RUN: usize = 512;
    let mut rounded = [H::default(); RUN];
    let mut expected = [0.0; RUN];
    let mut found = [0.0; RUN];
    for (master, weight) in master.chunks_mut(RUN).zip(weight.chunks(RUN)) {
        let count = master.len();
        H::round(master, &mut rounded[..count]);
        H::widen(&rounded[..count], &mut expected[..count]);
        H::widen(weight, &mut found[..count]);
        vectorised!(for (master, (&expected, &found)) in
            master.iter_mut().zip(expected.iter().zip(&found))
        {
            *master = if found == expected { *master } else { found };
        });
    }
}
