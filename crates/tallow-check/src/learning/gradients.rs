//! The check `gradients`: every parameter gets one that can move it.

use anyhow::{Context, Result, ensure};
use candle_core::DType;

use crate::finding::Finding;
use crate::session::Session;
use crate::training::{Task, Trainer, first_batches, numbers};

/// A single batch may by chance give a tensor no gradient.
const BATCHES: usize = 2;

pub(super) fn verify<T: Task>(session: &mut Session<'_>, task: &T) -> Result<String> {
    let trainer = Trainer::new(task, DType::F32, &session.device)?;
    let named = trainer.parameters.named();
    let mut always_zero: Vec<_> = named.iter().map(|(name, _)| name.as_str()).collect();
    for batch in first_batches(&task.data().train, BATCHES, &session.device)? {
        let (_, gradients) = trainer.gradients(&batch)?;
        let missing = trainer.parameters.without_gradient(&gradients);
        ensure!(missing.is_empty(), "no gradient reaches {}", missing.join(", "));
        for (name, var) in &named {
            let gradient = gradients.get(var).context("a gradient vanished")?;
            let values = numbers(gradient)?;
            ensure!(values.iter().all(|x| x.is_finite()), "the gradient of {name} is not finite");
            if values.iter().any(|&x| x != 0.0) {
                always_zero.retain(|other| other != name);
            }
        }
    }
    ensure!(always_zero.len() < named.len(), "every gradient is zero, so nothing would be learned");
    if !always_zero.is_empty() {
        session.find([Finding::warning(format!(
            "the gradient of {} is zero throughout; look for inputs that are constant or masked",
            always_zero.join(", ")
        ))]);
    }
    let values: usize = named.iter().map(|(_, var)| var.elem_count()).sum();
    Ok(format!("finite for all {} tensors ({values} values) of {}", named.len(), task.describe()))
}
