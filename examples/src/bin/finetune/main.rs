//! Fine-tunes a model of the Llama family on token files, in full or with LoRA, on one rank or
//! several, and exports it for `transformers`. Stop it at any moment, and the same command line goes on.

mod arguments;
mod config;
mod data;
mod job;
mod llama;
mod progress;
mod sample;

use anyhow::{Result, ensure};
use clap::Parser;
use tallow_mlflow::{Run, RunConfig, Status};
use tallow_train::{Checkpoint, Checkpoints, FusedAdamW, Group, SaveTimes, Schedule};

use crate::arguments::Arguments;
use crate::job::Job;
use crate::progress::Progress;

fn main() -> Result<()> {
    tallow_ops::keep_freed_memory();
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("info"));
    let arguments = Arguments::parse();
    let group = Group::join()?;
    let job = Job::open(&arguments, &group)?;
    if train(&job)? == Status::Finished && group.is_first() {
        job.export()?;
        job.print_sample()?;
    }
    drop(job);
    group.finish();
    Ok(())
}

fn train(job: &Job<'_>) -> Result<Status> {
    let Job { arguments, group, parameters, model, .. } = job;
    let steps = arguments.steps.unwrap_or(job.data.train.steps_per_epoch());
    let schedule = Schedule::linear(arguments.lr(), steps);
    let mut optimizer =
        FusedAdamW::new(parameters, schedule)?.with_weight_decay(0.0).with_max_norm(1.0);
    let mut save_times = SaveTimes::every(arguments.save_every, group)?;
    let mut checkpoints = Checkpoints::new(arguments.out.join("checkpoints"), 1, group);
    let saved = checkpoints.load_with(parameters, &mut [&mut optimizer])?;
    let done = optimizer.steps();
    ensure!(done <= steps, "{}: its run is at step {done}, past {steps}", arguments.out.display());
    let mut batches = job.data.train.epochs(..);
    if let Some(saved) = &saved {
        batches = batches.resume(&saved.cursor)?;
    }
    let mut batches = batches.on_device(&job.device)?;
    let log = open_log(job, steps, saved.as_ref())?;
    let mut progress = Progress::new(steps);

    while optimizer.steps() < steps
        && !save_times.is_stopping()
        && let Some(batch) = batches.next().transpose()?
    {
        let loss = model.loss(&batch)?;
        let mut gradients = tallow_ops::backward(&loss)?;
        group.average_gradients(parameters, &mut gradients, batch.host.real_tokens() as f64)?;
        log.add("train/gradient_norm", optimizer.step(&gradients)?);
        log.add("train/loss", &loss);
        drop(gradients);

        let step = optimizer.steps();
        if group.is_first() {
            progress.show(step, batch.host.inputs.len(), &loss)?;
        }
        let saves = save_times.is_due(step)? || step == steps;
        let val_loss = if saves && !save_times.is_stopping() { job.validate(step)? } else { None };
        if let Some(val_loss) = val_loss {
            log.last("val/loss", val_loss);
        }
        log.commit_or_warn(step);
        if saves {
            log.flush_or_warn();
            let checkpoint = Checkpoint::new(step, batches.cursor(), log.id(), ());
            checkpoints.save_with(parameters, &[&optimizer], &checkpoint)?;
        }
    }
    let status = if save_times.is_stopping() { Status::Killed } else { Status::Finished };
    log.end_as(status)?;
    Ok(status)
}

/// Rank 0 alone logs, in the checkpoint's run if there is one. A new run begins with a validation.
fn open_log(job: &Job<'_>, steps: u64, saved: Option<&Checkpoint>) -> Result<Run> {
    let arguments = job.arguments;
    let mut log = Run::disabled();
    if job.group.is_first() {
        let name = arguments.out.file_name().unwrap_or_default().to_string_lossy();
        let mut config = RunConfig::from_env();
        config.log.every = 1;
        log = Run::open("finetune", &name, saved.and_then(Checkpoint::run), config)?;
    }
    log.param("model", &arguments.model)?;
    log.param("steps", &steps)?;
    log.param("lr", &arguments.lr())?;
    log.param("lora", &arguments.lora.unwrap_or(0))?;
    if saved.is_none()
        && let Some(val_loss) = job.validate(0)?
    {
        log.last("val/loss", val_loss);
        log.commit_or_warn(0);
        log.flush_or_warn();
    }
    Ok(log)
}
