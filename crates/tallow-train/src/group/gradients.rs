use candle_core::backprop::GradStore;
use candle_core::{DType, Tensor, Var};
use tallow_ops::wide_type;

use super::Group;
use crate::{Error, Parameters};

/// The most numbers in one sum, unless a single parameter has more: 64 MiB of `f32`.
const BUFFER_NUMBERS: usize = 16 << 20;

/// What all ranks bring to a step.
struct Tally {
    /// For each parameter, how many ranks have a gradient.
    holders: Vec<f64>,
    mean: Mean,
}

#[derive(Clone, Copy)]
struct Mean {
    /// This rank's share of all ranks' weight.
    share: f64,
    /// Some rank has `f32` gradients for weights in half precision, so every rank gets those.
    stays_wide: bool,
}

impl Group {
    /// Replaces this rank's gradients by the weighted mean of all ranks'.
    ///
    /// `weight` is what this rank's loss is the mean over, such as its real rows or tokens, so that
    /// the result is the gradient of the whole step. A parameter that no rank with any weight has a
    /// gradient for stays without one, and frozen ones are left out. With one rank it does nothing.
    ///
    /// The first call for a model also [compares its weights](Self::agree_on_weights). The very first
    /// compares the data, the seed and the order of the batches that the ranks are iterating over.
    pub fn average_gradients(
        &self,
        parameters: &Parameters,
        gradients: &mut GradStore,
        weight: f64,
    ) -> Result<(), Error> {
        if !(weight.is_finite() && weight >= 0.0) {
            return Err(Error::BadArgument {
                argument: "weight",
                problem: format!("must be 0 or more, not {weight}"),
            });
        }
        if self.shard().world_size() == 1 {
            return Ok(());
        }
        if !self.has_compared_data.get() {
            self.agree_on_data()?;
            self.has_compared_data.set(true);
        }
        self.agree_on_layout(parameters)?;
        let named = parameters.unfrozen();
        let mut own: Vec<_> = named.iter().map(|(_, var)| gradients.remove(var)).collect();
        if weight == 0.0 {
            // With no weight the loss is the mean of nothing, whose gradient may be NaN.
            own.fill(None);
        }
        let Tally { holders, mean } = self.tally(&named, &own, weight)?;
        let unreached = named.iter().zip(&holders).filter(|&(_, &holders)| holders == 0.0);
        self.agree_on_new_values(parameters, &unreached.map(|((name, _), _)| name).collect())?;

        let mut buffer = Vec::<(&Var, Option<Tensor>)>::new();
        let mut numbers = 0;
        for (((_, var), gradient), holders) in named.iter().zip(own).zip(holders) {
            if holders == 0.0 {
                continue;
            }
            let is_alike = |(first, _): &(&Var, _)| {
                first.device().same_device(var.device()) && sum_type(first) == sum_type(var)
            };
            if numbers + var.elem_count() > BUFFER_NUMBERS || !buffer.first().is_none_or(is_alike) {
                self.average(std::mem::take(&mut buffer), mean, gradients)?;
                numbers = 0;
            }
            buffer.push((var, gradient));
            numbers += var.elem_count();
        }
        self.average(buffer, mean, gradients)
    }

    fn tally(
        &self,
        named: &[(String, Var)],
        own: &[Option<Tensor>],
        weight: f64,
    ) -> Result<Tally, Error> {
        let is_wide = named.iter().zip(own).any(|((_, var), gradient)| {
            gradient.as_ref().is_some_and(|gradient| gradient.dtype() != var.dtype())
        });
        let flags = own.iter().map(|gradient| f64::from(gradient.is_some()));
        let mut holders =
            self.sum_numbers(&Vec::from_iter(flags.chain([weight, is_wide.into()])))?;
        let totals = holders.split_off(own.len());
        let total_weight = totals[0];
        let wide_ranks = totals[1];
        Ok(Tally {
            holders,
            mean: Mean { share: weight / total_weight, stays_wide: wide_ranks > 0.0 },
        })
    }

    fn average(
        &self,
        buffer: Vec<(&Var, Option<Tensor>)>,
        Mean { share, stays_wide }: Mean,
        gradients: &mut GradStore,
    ) -> Result<(), Error> {
        if buffer.is_empty() {
            return Ok(());
        }
        let flat = buffer.iter().map(|(var, gradient)| match gradient {
            Some(gradient) => gradient.flatten_all()?.to_dtype(sum_type(var)),
            None => Tensor::zeros(var.elem_count(), sum_type(var), var.device()),
        });
        let ours = (Tensor::cat(&flat.collect::<Result<Vec<_>, _>>()?, 0)? * share)?;
        let mean = self.collective.sum(&ours)?;
        let mut start = 0;
        for (var, _) in buffer {
            let dtype = if stays_wide { sum_type(var) } else { var.dtype() };
            let part = mean.narrow(0, start, var.elem_count())?;
            gradients.insert(var, part.reshape(var.shape())?.to_dtype(dtype)?);
            start += var.elem_count();
        }
        Ok(())
    }
}

fn sum_type(var: &Var) -> DType {
    wide_type(var.dtype())
}
