//! The checks that every data suite ends with: its model gets gradients, trains, learns and resumes.

use std::collections::BTreeMap;
use std::sync::mpsc::channel;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use candle_core::Tensor;
use tallow_loader::{Dataset, Rng};

use crate::session::Session;
use crate::training::{Task, Trainer, first_batches};
use crate::{CheckConfig, Training, parity, resume};

const HELD_OUT_BATCHES: usize = 8;
const FIXED_BATCHES: usize = 2;
const FIXED_STEPS: u64 = 100;
/// A loss has fallen clearly when at most this share of it is left.
const LEFT_OF_HELD_OUT: f64 = 0.5;
const LEFT_OF_FIXED: f64 = 0.7;

pub(crate) fn checks(config: &CheckConfig) -> Vec<&'static str> {
    let always = ["gradients", "training", "learning", "resume", "parity"];
    always.into_iter().chain(config.baseline.as_ref().map(|_| "baseline")).collect()
}

pub(crate) fn run<T: Task>(session: &mut Session<'_>, task: &T) -> Option<()> {
    session.check("gradients", |session| gradients(session, task))?;
    let held_out_loss = session.obtain("training", |session| train(session, task))?;
    session.check("learning", |session| match held_out_loss {
        Some(losses) if task.data().is_made => fell("held-out loss", losses, LEFT_OF_HELD_OUT),
        _ => fit_fixed_batches(session, task),
    });
    session.check("resume", |session| resume::verify(session, task));
    session.check("parity", |session| parity::verify(session, task));
    let baseline = session.config.baseline.as_ref()?;
    session.check("baseline", |session| {
        baseline.verify(session.trainings.last().context("nothing was trained")?)
    })
}

fn gradients<T: Task>(session: &Session<'_>, task: &T) -> Result<String> {
    let trainer = Trainer::new(task, &session.device)?;
    let batch = first_batches(&task.data().train, 1)?.pop().context("there is no batch")?;
    let (_, gradients) = trainer.gradients(&batch)?;
    let missing = trainer.parameters.without_gradient(&gradients);
    ensure!(missing.is_empty(), "no gradient reaches {}", missing.join(", "));
    let (named, mut values) = (trainer.parameters.named(), 0);
    for (name, var) in &named {
        let gradient = gradients.get(var).context("a gradient vanished")?;
        let is_finite = gradient.flatten_all()?.to_vec1::<f32>()?.iter().all(|x| x.is_finite());
        ensure!(is_finite, "the gradient of {name} is not finite");
        values += var.elem_count();
    }
    Ok(format!("finite for all {} tensors ({values} values) of {}", named.len(), task.describe()))
}

/// Trains on the loader's batches, and gives the held-out loss before and after.
fn train<T: Task>(session: &mut Session<'_>, task: &T) -> Result<(Option<[f64; 2]>, String)> {
    let (data, steps) = (task.data(), session.config.steps.unwrap_or(task.steps()));
    ensure!(steps > 0, "no steps were asked for");
    let mut trainer = Trainer::new(task, &session.device)?;
    let held_out =
        data.held_out.as_ref().map(|loader| first_batches(loader, HELD_OUT_BATCHES)).transpose()?;
    let before = held_out.as_ref().map(|batches| trainer.evaluate(batches)).transpose()?;

    let (mut config, ranks) = (data.train.config().clone(), session.ranks.count());
    // Data that fills a step on one rank may not fill it on several.
    (config.shard, config.keep_remainder) =
        (session.ranks.group.shard(), config.keep_remainder || ranks > 1);
    let identity =
        [data.train.dataset().fingerprint(), config.seed, config.batch_size as u64, ranks as u64];
    let fingerprint = Rng::new(&identity).next_u64();
    session.ranks.together(|group| group.agree("their data or settings", fingerprint))?;
    let (mut batches, mut losses, mut units) =
        (data.train.with_config(config)?.epochs(..), Vec::new(), 0);
    let (log, start) = (session.log.scope(&session.suite.to_string()), Instant::now());
    let (record, (sender, received)) = (session.log.recorder(), channel());
    let record = move |key: &str, value| {
        record(key, value);
        let _ = sender.send((key.to_owned(), [start.elapsed().as_millis() as f64 / 1e3, value]));
    };
    let recorder = session.sampler.as_ref().map(|sampler| sampler.record(record)).transpose()?;
    for (step, batch) in (1..=steps).zip(&mut batches) {
        let loss = trainer.step_together(&batch.map_err(Into::into)?, &session.ranks)?;
        units += loss.units;
        log.add("loss", &loss.mean);
        session.log.commit(step)?;
        losses.push(loss.mean);
        session.progress(step, steps);
    }
    let losses: Vec<f64> =
        Tensor::stack(&losses, 0)?.to_vec1::<f32>()?.into_iter().map(f64::from).collect();
    let seconds = start.elapsed().as_secs_f64();
    drop(recorder);
    if let Some(step) = losses.iter().position(|loss| !loss.is_finite()) {
        bail!("the loss is {} at step {}", losses[step], step + 1);
    }

    let weights = resume::bits(&trainer.parameters)?
        .into_iter()
        .fold(Rng::new(&[]), |hash, bits| hash.fork(bits.into()))
        .next_u64();
    session.ranks.together(|group| group.agree("the weights after training", weights))?;

    let after = held_out.map(|batches| trainer.evaluate(&batches)).transpose()?;
    after.inspect(|&loss| log.last("held_out_loss", loss));
    session.log.flush()?;
    let held_out_loss = before.zip(after).map(<[f64; 2]>::from);
    let steps = match ranks {
        1 => format!("{steps} steps"),
        _ => format!("{steps} steps on {ranks} ranks, which end with the same weights"),
    };
    let mut readings = BTreeMap::<_, Vec<_>>::new();
    received.try_iter().for_each(|(key, point)| readings.entry(key).or_default().push(point));
    let detail = match held_out_loss {
        Some([before, after]) => {
            ensure!(after.is_finite(), "the held-out loss is {after}");
            format!("{steps}; held-out loss {before:.4} → {after:.4}")
        }
        None => format!("{steps}; there is no held-out data"),
    };
    session.trainings.push(Training {
        suite: session.suite,
        losses,
        held_out_loss,
        unit: T::UNIT.into(),
        units_per_second: units as f64 / seconds,
        waiting_share: batches.waited().as_secs_f64() / seconds,
        fingerprint: format!("{fingerprint:016x}"),
        readings,
    });
    Ok((held_out_loss, detail))
}

/// Sound data may hold nothing that a small model can generalise from, but it can be memorised.
fn fit_fixed_batches<T: Task>(session: &mut Session<'_>, task: &T) -> Result<String> {
    let steps = session.config.steps.map_or(FIXED_STEPS, |steps| steps.min(FIXED_STEPS));
    let batches = first_batches(&task.data().train, FIXED_BATCHES)?;
    let mut trainer = Trainer::new(task, &session.device)?;
    let before = trainer.evaluate(&batches)?;
    let log = session.log.scope(&session.suite.to_string());
    for (step, batch) in (1..=steps).zip(batches.iter().cycle()) {
        log.add("fixed_batches_loss", trainer.step(batch)?.mean);
        session.log.commit(step)?;
        session.progress(step, steps);
    }
    session.log.flush()?;
    let what = format!("loss on {} fixed batch(es)", batches.len());
    fell(&what, [before, trainer.evaluate(&batches)?], LEFT_OF_FIXED)
}

fn fell(what: &str, [before, after]: [f64; 2], most_left: f64) -> Result<String> {
    let bound = before * most_left;
    ensure!(after <= bound, "{what} went {before:.4} → {after:.4}, but must fall to {bound:.4}");
    Ok(format!("{what} fell {before:.4} → {after:.4} (needed {bound:.4})"))
}

#[cfg(test)]
mod tests;
