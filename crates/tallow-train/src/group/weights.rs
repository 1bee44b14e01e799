//! Ranks that average their gradients stay alike only if they start alike.

use std::collections::HashSet;

use candle_core::{Device, Var};
use safetensors::View;
use tallow_loader::Fingerprint;

use super::Group;
use crate::error::first_few;
use crate::statistics::is_statistic;
use crate::{Error, Parameters};

impl Group {
    /// Fails on every rank unless all have the same parameters, bit for bit, and names those that
    /// differ. It copies each weight to the host, so call it after setting weights, not at each step.
    pub fn agree_on_weights(&self, parameters: &Parameters) -> Result<(), Error> {
        if self.shard().world_size() == 1 {
            return Ok(());
        }
        self.agree_on_layout(parameters)?;
        self.agree_on_values(parameters, parameters.named())
    }

    pub(super) fn agree_on_layout(&self, parameters: &Parameters) -> Result<(), Error> {
        let mut layout = Fingerprint::new();
        // The unfrozen parameters count twice, so that the ranks also agree on which those are.
        for (name, var) in parameters.named().iter().chain(&parameters.unfrozen()) {
            let sizes = var.dims().iter().map(|&size| size as u64);
            layout = layout.text(name).text(var.dtype().as_str()).numbers(sizes);
        }
        self.agree(
            "the names, shapes or types of their parameters, or on which are frozen",
            layout.finish(),
        )
    }

    /// Compares the values if any rank has a parameter that has not been compared yet. The layout
    /// must be agreed. A forward pass may have changed the parameters `without_gradient`, so they
    /// are left out.
    pub(super) fn agree_on_new_values(
        &self,
        parameters: &Parameters,
        without_gradient: &HashSet<&String>,
    ) -> Result<(), Error> {
        let mut named = parameters.named();
        named.retain(|(name, _)| !without_gradient.contains(name) && !is_statistic(name));
        let is_new = |(_, var): &(String, Var)| !self.compared.borrow().contains(&var.id());
        if self.any(named.iter().any(is_new))? {
            self.agree_on_values(parameters, named)?;
        }
        Ok(())
    }

    /// Compares the `named` variables, and all the constants.
    fn agree_on_values(
        &self,
        parameters: &Parameters,
        named: Vec<(String, Var)>,
    ) -> Result<(), Error> {
        let mut constants = Fingerprint::new();
        for (name, identity) in parameters.frozen().weights {
            constants =
                constants.text(&name).text(&identity.dtype).numbers([identity.crc32.into()]);
        }
        self.agree("the frozen weights; give every rank the same model", constants.finish())?;

        let checksum = |(_, var): &(String, Var)| {
            Ok(f64::from(crc32fast::hash(&var.detach().to_device(&Device::Cpu)?.data())))
        };
        let own = named.iter().map(checksum).collect::<Result<Vec<_>, Error>>()?;
        // Unless all ranks have the same checksum, some rank's is not their mean.
        let ranks = self.shard().world_size() as f64;
        let sums = self.sum_numbers(&own)?;
        let flags = own.iter().zip(sums).map(|(own, sum)| f64::from(own * ranks != sum));
        let counts = self.sum_numbers(&Vec::from_iter(flags))?;
        let differing = named.iter().zip(counts).filter(|&(_, count)| count > 0.0);
        let names: Vec<_> = differing.map(|((name, _), _)| name.clone()).collect();
        if !names.is_empty() {
            let what = format!(
                "the values of {}; give every rank the same seed and weights",
                first_few(&names)
            );
            return Err(Error::Disagreement { what });
        }
        self.compared.borrow_mut().extend(named.iter().map(|(_, var)| var.id()));
        Ok(())
    }
}
