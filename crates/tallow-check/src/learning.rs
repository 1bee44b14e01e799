//! The checks that every data suite ends with: its model gets gradients, trains, learns and resumes.

mod bf16;
mod gradients;
mod train;

use anyhow::{Context, Result, bail, ensure};
use candle_core::DType;

use crate::session::Session;
use crate::skip::Skip;
use crate::training::{Task, Trainer, first_batches};
use crate::{CheckConfig, parity, resume};

const FIXED_BATCHES: usize = 2;
const FIXED_STEPS: u64 = 100;
/// A loss has fallen clearly when at most this share of it is left.
const LEFT_OF_HELD_OUT: f64 = 0.5;
const LEFT_OF_FIXED: f64 = 0.7;

pub(crate) fn checks(config: &CheckConfig) -> Vec<&'static str> {
    let mut checks = vec!["gradients", "training", "learning", "resume", "parity", "bf16"];
    if config.baseline.is_some() {
        checks.push("baseline");
    }
    checks
}

pub(crate) fn run<T: Task>(session: &mut Session<'_>, task: &T) -> Option<()> {
    session.check("gradients", |session| gradients::verify(session, task))?;
    let held_out_loss = session.obtain("training", |session| train::run(session, task))?;
    session.check("learning", |session| match held_out_loss {
        Some(losses) if task.data().is_synthetic => {
            let outcome = fell("held-out loss", losses, LEFT_OF_HELD_OUT);
            unless_too_few(outcome, session.config.steps, task.steps())
        }
        _ => unless_too_few(fit_fixed_batches(session, task)?, session.config.steps, FIXED_STEPS),
    });
    session.check("resume", |session| resume::verify(session, task));
    session.check("parity", |session| parity::verify(session, task));
    session.check("bf16", |session| bf16::verify(session, task));
    let baseline = session.config.baseline.as_ref()?;
    session.check("baseline", |session| {
        baseline.verify(session.report.trainings.last().context("nothing was trained")?)
    })
}

/// Sound data may hold nothing that a small model can generalise from, but it can be memorised.
/// The inner result says whether it was.
fn fit_fixed_batches<T: Task>(session: &mut Session<'_>, task: &T) -> Result<Result<String>> {
    let steps = session.config.steps.map_or(FIXED_STEPS, |steps| steps.min(FIXED_STEPS));
    let batches = first_batches(&task.data().train, FIXED_BATCHES, &session.device)?;
    let mut trainer = Trainer::new(task, DType::F32, &session.device)?;
    let before = trainer.evaluate(&batches)?;
    let log = session.log.scope(&session.suite.to_string());
    for (step, batch) in (1..=steps).zip(batches.iter().cycle()) {
        log.add("fixed_batches_loss", trainer.step(batch)?.mean);
        session.log.commit(step)?;
        session.progress(step, steps);
    }
    session.log.flush()?;
    let what = if batches.len() == 1 { "loss on one fixed batch" } else { "loss on fixed batches" };
    Ok(fell(what, [before, trainer.evaluate(&batches)?], LEFT_OF_FIXED))
}

fn fell(what: &str, [before, after]: [f64; 2], most_left: f64) -> Result<String> {
    let bound = before * most_left;
    ensure!(after <= bound, "{what} went {before:.4} → {after:.4}, but must fall to {bound:.4}");
    Ok(format!("{what} fell {before:.4} → {after:.4} (needed {bound:.4})"))
}

/// Turns a failure into a skip if the user asked for fewer steps than the loss needs to fall.
fn unless_too_few(outcome: Result<String>, steps: Option<u64>, needed: u64) -> Result<String> {
    if let Some(steps) = steps
        && steps < needed
        && outcome.is_err()
    {
        bail!(Skip(format!("--steps {steps} is too few to tell; it can take {needed}")));
    }
    outcome
}

#[cfg(test)]
mod tests;
