//! The check `bf16`: the model trains in half precision too, and its loss follows that of `f32`.

use anyhow::{Context, Result, bail, ensure};
use candle_core::DType;
use tallow_train::Group;

use super::train::this_ranks_loader;
use crate::device::has_bf16;
use crate::finding::counted;
use crate::session::Session;
use crate::skip::Skip;
use crate::training::{Task, Trainer, fetch_losses};

/// Two runs that round differently drift apart in time, so only the start is compared.
const MOST_STEPS: usize = 20;
/// The largest mean gap allowed between the two losses, as a share of the mean loss in `f32`.
const TOLERANCE: f64 = 0.02;

pub(super) fn verify<T: Task>(session: &mut Session<'_>, task: &T) -> Result<String> {
    let lacks_bf16 = !has_bf16(&session.device);
    if session.ranks.together(|group| group.any(lacks_bf16))? {
        let reason = match session.device.is_cpu() {
            true => "the device is the CPU, which only widens bf16",
            false => "a device of this job has no bf16",
        };
        bail!(Skip(reason.into()));
    }
    follow(session, task)
}

/// Repeats the first steps of the check `training`, on the same batches and ranks.
pub(super) fn follow<T: Task>(session: &mut Session<'_>, task: &T) -> Result<String> {
    let training = session.report.trainings.last().context("nothing was trained")?;
    let in_f32: Vec<_> = training.losses.iter().copied().take(MOST_STEPS).collect();
    let steps = in_f32.len() as u64;

    let mut trainer = Trainer::new(task, DType::BF16, &session.device)?;
    let (loader, _) = this_ranks_loader(session, task)?;
    let mut losses = Vec::new();
    for (step, batch) in (1..=steps).zip(loader.epochs(..).on_device(&session.device)?) {
        losses.push(trainer.step_together(&batch.map_err(Into::into)?, &session.ranks)?.mean);
        session.progress(step, steps);
    }
    session.ranks.together(Group::synchronize)?;
    compare(&in_f32, &fetch_losses(&losses)?)
}

fn compare(in_f32: &[f64], in_bf16: &[f64]) -> Result<String> {
    if let Some(step) = in_bf16.iter().position(|loss| !loss.is_finite()) {
        bail!("in bf16 the loss is {} at step {}", in_bf16[step], step + 1);
    }
    let gaps: f64 = in_f32.iter().zip(in_bf16).map(|(wide, narrow)| (wide - narrow).abs()).sum();
    let share = gaps / in_f32.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    let detail = format!(
        "over {} the loss in bf16 is {:.2}% from that in f32 (tolerance {:.0}%)",
        counted(in_bf16.len(), "step"),
        share * 100.0,
        TOLERANCE * 100.0
    );
    ensure!(share <= TOLERANCE, detail);
    Ok(detail)
}
