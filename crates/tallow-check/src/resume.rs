//! The check `resume`: a run that is stopped and loaded into new objects goes on as if unbroken.

use anyhow::{Context, Result, ensure};
use candle_core::DType;
use tallow_train::{Checkpoint, Checkpoints, Group, Parameters};

use crate::device::has_bf16;
use crate::session::Session;
use crate::training::{Task, Trainer, numbers};

const MOST_STEPS_BEFORE: u64 = 3;
const STEPS_AFTER: usize = 4;
/// Metal runs candle's kernels, whose sums may vary from run to run. There the resumed weights may
/// lie this far from the unbroken run's, as a share of how far those have moved.
const METAL_TOLERANCE: f64 = 0.1;

/// The bits of a model's weights.
struct Weights {
    saved: Vec<u32>,
    /// [`STEPS_AFTER`] steps later.
    unbroken: Vec<u32>,
    resumed: Vec<u32>,
}

pub(crate) fn verify<T: Task>(session: &Session<'_>, task: &T) -> Result<String> {
    let epoch = task.data().train.steps_per_epoch();
    let stop = (epoch - 1).clamp(1, MOST_STEPS_BEFORE);
    let detail = format!(
        "stopped after step {stop} of an epoch of {epoch}; the next {STEPS_AFTER} batches are identical, and the weights after them"
    );
    let weights = stop_and_resume(session, task, DType::F32, stop)?;
    if session.device.is_metal() {
        let drift = drift(&weights.saved, &weights.unbroken, &weights.resumed)?;
        return Ok(format!("{detail} differ by {:.2}% of their change", drift * 100.0));
    }
    verify_equal(&weights)?;
    if !has_bf16(&session.device) {
        return Ok(format!("{detail} are equal bit for bit"));
    }
    let weights = stop_and_resume(session, task, DType::BF16, stop).context("in bf16")?;
    verify_equal(&weights).context("in bf16")?;
    Ok(format!("{detail} are equal bit for bit, in f32 and in bf16"))
}

fn stop_and_resume<T: Task>(
    session: &Session<'_>,
    task: &T,
    dtype: DType,
    stop: u64,
) -> Result<Weights> {
    let device = &session.device;
    let loader = &task.data().train;
    let group = Group::alone();
    let folder = session.scratch.join(format!("{} {} checkpoints", session.suite, dtype.as_str()));
    let mut checkpoints = Checkpoints::new(folder, 1, &group);

    let mut unbroken = Trainer::new(task, dtype, device)?;
    let mut batches = loader.epochs(..).on_device(device)?;
    for batch in batches.by_ref().take(stop as usize) {
        unbroken.step(&batch.map_err(Into::into)?)?;
    }
    let checkpoint = Checkpoint::new(stop, batches.cursor(), None, ());
    checkpoints.save_with(&unbroken.parameters, &[&unbroken.optimizer], &checkpoint)?;
    let saved = bits(&unbroken.parameters)?;

    // The resumed run starts from other initial weights, and loads with another number of threads.
    let mut resumed = Trainer::seeded(task, dtype, device, !loader.config().seed)?;
    let loaded = checkpoints.load_with::<()>(&resumed.parameters, &mut [&mut resumed.optimizer])?;
    let cursor = loaded.context("the checkpoint is not found")?.cursor;
    ensure!(
        bits(&resumed.parameters)? == saved,
        "the weights that were loaded are not those that were saved"
    );
    let mut config = loader.config().clone();
    config.threads = if config.worker_threads() == 1 { 2 } else { 1 };
    let again = loader.with_config(config)?.epochs(..).resume(&cursor)?.on_device(device)?;

    for (step, (batch, again)) in (stop + 1..).zip(batches.zip(again)).take(STEPS_AFTER) {
        let batch = batch.map_err(Into::into)?;
        let again = again.map_err(Into::into)?;
        ensure!(batch.host == again.host, "after the resume, the batch of step {step} is another");
        unbroken.step(&batch)?;
        resumed.step(&again)?;
    }
    Ok(Weights {
        saved,
        unbroken: bits(&unbroken.parameters)?,
        resumed: bits(&resumed.parameters)?,
    })
}

fn verify_equal(weights: &Weights) -> Result<()> {
    ensure!(
        weights.resumed == weights.unbroken,
        "{STEPS_AFTER} steps after the resume, the weights differ from the unbroken run's"
    );
    Ok(())
}

/// Fails past [`METAL_TOLERANCE`].
fn drift(saved: &[u32], unbroken: &[u32], resumed: &[u32]) -> Result<f64> {
    let distance = |one: &[u32], other: &[u32]| {
        let differences =
            one.iter().zip(other).map(|(&a, &b)| f32::from_bits(a) - f32::from_bits(b));
        differences.map(|difference| f64::from(difference).powi(2)).sum::<f64>().sqrt()
    };
    let drift = distance(resumed, unbroken) / distance(unbroken, saved).max(f64::MIN_POSITIVE);
    ensure!(
        drift <= METAL_TOLERANCE,
        "{STEPS_AFTER} steps after the resume, the weights differ from the unbroken run's by {:.0}% of their change",
        drift * 100.0
    );
    Ok(drift)
}

pub(crate) fn bits(parameters: &Parameters) -> Result<Vec<u32>> {
    let mut bits = Vec::new();
    for var in parameters.vars() {
        bits.extend(numbers(&var)?.into_iter().map(f32::to_bits));
    }
    Ok(bits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metal_may_round_otherwise_but_not_step_otherwise() {
        let drift = |resumed: [f32; 2]| {
            drift(
                &[100.0, 100.0].map(f32::to_bits),
                &[103.0, 104.0].map(f32::to_bits),
                &resumed.map(f32::to_bits),
            )
        };
        assert_eq!(drift([103.0, 104.25]).unwrap(), 0.05);
        for (resumed, cause) in [([103.0, 105.0], "by 20% of"), ([f32::NAN, 104.0], "by NaN% of")] {
            let error = drift(resumed).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
