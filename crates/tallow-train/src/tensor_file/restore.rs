//! Sets variables to the tensors that were saved from them.

use std::collections::HashSet;

use safetensors::{Dtype, View};

use super::contents::Contents;
use super::format::Named;
use crate::Error;
use crate::moments::{FIRST, MASTER, SECOND};
use crate::statistics::is_statistic;

impl Contents {
    /// Fails unless the file has these variables and no others, in their shapes and types.
    pub(crate) fn check_fit(&self, vars: &Named) -> Result<(), Error> {
        let upgraded = self.names_to_upgrade(vars);
        let mut differences = Vec::new();
        for (name, var) in vars {
            let wanted = View::dtype(var.as_tensor());
            let is_upgraded = upgraded.contains(name);
            match self.info(name).map(|info| (info.dtype, &info.shape)) {
                None if is_upgraded && name.ends_with(MASTER) => {}
                None => differences.push(format!("{name} is missing")),
                Some((dtype, shape)) if shape == var.dims() && (dtype == wanted || is_upgraded) => {
                }
                Some((dtype, shape)) => {
                    differences.push(format!(
                        "{name} is {dtype:?} {shape:?}, not {wanted:?} {:?}",
                        var.dims()
                    ));
                }
            }
        }
        let known: HashSet<_> = vars.iter().map(|(name, _)| name).collect();
        for name in self.infos().keys() {
            if !known.contains(name) && !is_moment_of_statistic(name) {
                differences.push(format!("{name} is not in the model"));
            }
        }
        Error::unless_fitting(self.path(), differences)
    }

    /// Sets the variables, which must [fit](Self::check_fit), with one tensor in memory at a time.
    pub(crate) fn copy_into(&self, vars: &Named) -> Result<(), Error> {
        for (name, var) in vars {
            if self.info(name).is_some() {
                var.set(&self.tensor(name)?.to_dtype(var.dtype())?.to_device(var.device())?)?;
            } else {
                var.zero_set()?;
            }
        }
        Ok(())
    }

    /// Version 1 has the moments of a weight in half precision in that type, and no master. They are
    /// widened, and the master is taken from the weight at the next step.
    fn names_to_upgrade(&self, vars: &Named) -> HashSet<String> {
        let is_half = |name: String| {
            self.info(&name).is_some_and(|info| matches!(info.dtype, Dtype::F16 | Dtype::BF16))
        };
        let with_master = vars.iter().filter_map(|(name, _)| name.strip_suffix(MASTER));
        let stems = with_master.filter(|stem| is_half(format!("{stem}{FIRST}")));
        stems.flat_map(|stem| [FIRST, SECOND, MASTER].map(|end| format!("{stem}{end}"))).collect()
    }
}

/// Some stored optimizers have moments for a `BatchNorm`'s running statistics. No gradient reaches
/// those, so the moments are zero and are passed over.
fn is_moment_of_statistic(name: &str) -> bool {
    [FIRST, SECOND, MASTER].iter().any(|end| name.strip_suffix(end).is_some_and(is_statistic))
}
