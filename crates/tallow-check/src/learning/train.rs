//! The check `training`: the model trains on the loader's batches, on every rank.

use std::collections::BTreeMap;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use candle_core::DType;
use tallow_loader::{Dataset, Fingerprint, Loader};
use tallow_train::Group;

use crate::finding::counted;
use crate::session::Session;
use crate::training::{Batch, MODEL_VERSION, Task, Trainer, fetch_losses, first_batches};
use crate::{Training, resume};

const HELD_OUT_BATCHES: usize = 8;

/// What the steps gave.
#[derive(Default)]
struct Trained {
    losses: Vec<f64>,
    units: u64,
    seconds: f64,
    waited: Duration,
    /// The held-out loss after the task's usual number of steps. It is taken only if training goes
    /// on for longer, and so may overfit.
    held_out_on_the_way: Option<f64>,
}

/// Gives the held-out loss at the start and at its lowest.
pub(super) fn run<T: Task>(
    session: &mut Session<'_>,
    task: &T,
) -> Result<(Option<[f64; 2]>, String)> {
    let mut trainer = Trainer::new(task, DType::F32, &session.device)?;
    let held_out = match &task.data().held_out {
        Some(loader) => Some(first_batches(loader, HELD_OUT_BATCHES, &session.device)?),
        None => None,
    };
    let held_out = held_out.as_deref();
    let before = evaluate(&trainer, held_out)?;

    let (loader, fingerprint) = this_ranks_loader(session, task)?;
    let (trained, readings) = with_readings(session, |session| {
        take_steps(session, task, &mut trainer, &loader, held_out)
    })?;
    let bits = resume::bits(&trainer.parameters)?.into_iter().map(u64::from);
    let weights = Fingerprint::new().numbers(bits).finish();
    session.ranks.together(|group| group.agree("the weights after training", weights))?;

    let after = evaluate(&trainer, held_out)?;
    if let Some(loss) = after {
        session.log.scope(&session.suite.to_string()).last("held_out_loss", loss);
    }
    session.log.flush()?;
    let held_out_loss = before.zip(after).map(<[f64; 2]>::from);
    let detail = describe(trained.losses.len(), session.ranks.count(), held_out_loss);
    let lowest = after.into_iter().chain(trained.held_out_on_the_way).reduce(f64::min);
    session.report.trainings.push(Training {
        suite: session.suite,
        losses: trained.losses,
        held_out_loss,
        unit: T::UNIT.into(),
        units_per_second: trained.units as f64 / trained.seconds,
        waiting_share: trained.waited.as_secs_f64() / trained.seconds,
        fingerprint: format!("{fingerprint:016x}"),
        readings,
        model_version: Some(MODEL_VERSION),
    });
    Ok((before.zip(lowest).map(<[f64; 2]>::from), detail))
}

fn evaluate<T: Task>(
    trainer: &Trainer<'_, T>,
    held_out: Option<&[Batch<T>]>,
) -> Result<Option<f64>> {
    let Some(batches) = held_out else { return Ok(None) };
    let loss = trainer.evaluate(batches)?;
    ensure!(loss.is_finite(), "the held-out loss is {loss}");
    Ok(Some(loss))
}

/// Also gives a fingerprint of the data and the settings, and fails unless all ranks agree on it.
pub(super) fn this_ranks_loader<T: Task>(
    session: &Session<'_>,
    task: &T,
) -> Result<(Loader<T::Data>, u64)> {
    let train = &task.data().train;
    let ranks = session.ranks.count();
    let mut config = train.config().clone();
    config.shard = session.ranks.group.shard();
    // Data that fills a step on one rank may not fill it on several.
    config.keep_remainder |= ranks > 1;
    let identity =
        [train.dataset().fingerprint(), config.seed, config.batch_size as u64, ranks as u64];
    let fingerprint = Fingerprint::new().numbers(identity).finish();
    session.ranks.together(|group| group.agree("their data or settings", fingerprint))?;
    Ok((train.with_config(config)?, fingerprint))
}

fn take_steps<T: Task>(
    session: &mut Session<'_>,
    task: &T,
    trainer: &mut Trainer<'_, T>,
    loader: &Loader<T::Data>,
    held_out: Option<&[Batch<T>]>,
) -> Result<Trained> {
    let steps = session.config.steps.unwrap_or(task.steps());
    ensure!(steps > 0, "no steps were asked for");
    let log = session.log.scope(&session.suite.to_string());
    let mut trained = Trained::default();
    let mut losses = Vec::new();
    let mut batches = loader.epochs(..).on_device(&session.device)?;
    let mut start = Instant::now();
    for (step, batch) in (1..=steps).zip(&mut batches) {
        let loss = trainer.step_together(&batch.map_err(Into::into)?, &session.ranks)?;
        trained.units += loss.units;
        log.add("loss", &loss.mean);
        session.log.commit(step)?;
        losses.push(loss.mean);
        session.progress(step, steps);
        if step == task.steps() && step < steps {
            let pause = Instant::now();
            trained.held_out_on_the_way = evaluate(trainer, held_out)?;
            start += pause.elapsed();
        }
    }
    trained.losses = fetch_losses(&losses)?;
    session.ranks.together(Group::synchronize)?;
    trained.seconds = start.elapsed().as_secs_f64();
    trained.waited = batches.waited();
    if let Some(step) = trained.losses.iter().position(|loss| !loss.is_finite()) {
        bail!("the loss is {} at step {}", trained.losses[step], step + 1);
    }
    Ok(trained)
}

type Readings = BTreeMap<String, Vec<[f64; 2]>>;

/// Logs telemetry while `work` runs, and also returns the readings.
fn with_readings<T>(
    session: &mut Session<'_>,
    work: impl FnOnce(&mut Session<'_>) -> Result<T>,
) -> Result<(T, Readings)> {
    let start = Instant::now();
    let log = session.log.recorder();
    let (sender, received) = channel();
    let record = move |key: &str, value| {
        log(key, value);
        let _ = sender.send((key.to_owned(), [start.elapsed().as_millis() as f64 / 1e3, value]));
    };
    let recorder = session.sampler.as_ref().map(|sampler| sampler.record(record)).transpose()?;
    let outcome = work(session)?;
    drop(recorder);
    let mut readings = Readings::new();
    for (key, point) in received.try_iter() {
        readings.entry(key).or_default().push(point);
    }
    Ok((outcome, readings))
}

fn describe(steps: usize, ranks: usize, held_out_loss: Option<[f64; 2]>) -> String {
    let mut steps = counted(steps, "step");
    if ranks > 1 {
        steps += &format!(" on {ranks} ranks, which end with the same weights");
    }
    match held_out_loss {
        Some([before, after]) => format!("{steps}; held-out loss {before:.4} → {after:.4}"),
        None => format!("{steps}; there is no held-out data"),
    }
}
