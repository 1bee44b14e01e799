//! Trains a GPT on packed Go games or on token files, on one rank or several. After games, it
//! prints its likeliest next moves. Stop it at any moment, and the same command line goes on.

mod data;
mod dtypes;
mod model;
mod suggest;

use anyhow::Result;
use clap::{Args, Parser};
use tallow_mlflow::{Run, RunConfig, Status};
use tallow_train::{Checkpoint, Checkpoints, FusedAdamW, Group, Parameters, SaveTimes, Schedule};

use crate::data::{Data, Source};
use crate::dtypes::Dtypes;
use crate::model::Gpt;

/// Train a small GPT on packed Go games or on token files
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    job: Job,
    /// An SGF file whose next move is suggested
    game: Option<String>,
}

#[derive(Args)]
struct Job {
    /// The folder for checkpoints
    checkpoints: String,
    /// How many passes over the data
    #[arg(default_value_t = 3)]
    epochs: u64,
    /// The learning rate at its peak
    #[arg(long, default_value_t = 4e-3)]
    lr: f64,
    /// The run's name, for `tallow runs` and to tell its copies from another run's
    #[arg(long, default_value = "gpt")]
    name: String,
    /// The epochs over which the learning rate falls [default: all]
    #[arg(long)]
    schedule_epochs: Option<u64>,
    /// Steps between checkpoints
    #[arg(long, default_value_t = 50)]
    save_every: u64,
    /// A second place for the checkpoints, from which another node can go on: a folder, or a URL
    /// such as s3://runs/go with the feature `remote`
    #[arg(long)]
    copies: Option<String>,
    #[command(flatten)]
    dtypes: Dtypes,
}

fn main() -> Result<()> {
    tallow_ops::keep_freed_memory();
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("info"));
    let Arguments { source, job, game } = Arguments::parse();
    let group = Group::join()?;
    if let Some((games, vocabulary)) = source.games(group.shard())? {
        let status = train(&games, &job, &group)?;
        if status == Status::Finished && group.is_first() {
            suggest::print_next_moves(&job.checkpoints, vocabulary, game.as_ref())?;
        }
    } else {
        train(&source.tokens(job.dtypes.of_ids(), group.shard())?, &job, &group)?;
    }
    group.finish();
    Ok(())
}

fn train(data: &Data, job: &Job, group: &Group) -> Result<Status> {
    let tokens = data.vocab_size as usize;
    let mut save_times = SaveTimes::every(job.save_every, group)?;
    let device = group.device()?;
    let dtype = job.dtypes.of_model();
    let parameters = Parameters::new(0);
    let model = Gpt::new(tokens, parameters.builder(dtype, &device))?;
    let without_graph = Gpt::new(tokens, parameters.inference_builder(dtype, &device))?;
    let loader = &data.train;
    let schedule_steps = job.schedule_epochs.unwrap_or(job.epochs) * loader.steps_per_epoch();
    let mut optimizer = optimizer(&parameters, job.lr, schedule_steps)?;

    let mut checkpoints = Checkpoints::new(&job.checkpoints, 2, group).named(&job.name);
    if let Some(copies) = &job.copies {
        checkpoints = checkpoints.copied_to(copies);
    }
    let saved = checkpoints.load_with(&parameters, &mut [&mut optimizer])?;
    let mut batches = loader.epochs(0..job.epochs);
    if let Some(saved) = &saved {
        batches = batches.resume(&saved.cursor)?;
    }
    let mut batches = batches.on_device(&device)?;
    // Opened last, so that a refused resume does not mark the earlier run as failed.
    let log = open_log(job, saved.as_ref(), group)?;
    let _telemetry = group.is_first().then(|| tallow_telemetry::record(log.recorder()));

    while !save_times.is_stopping()
        && let Some(batch) = batches.next().transpose()?
    {
        let step = optimizer.steps() + 1;
        log::debug!("step {step}: rows {:?}", &batch.host.rows[..batch.host.real_rows]);
        let loss = model.loss(&batch)?;
        let mut gradients = tallow_ops::backward(&loss)?;
        group.average_gradients(&parameters, &mut gradients, batch.host.real_tokens() as f64)?;
        log.add("train/gradient_norm", optimizer.step(&gradients)?);
        log.add("train/loss", &loss);

        let ends_epoch = step.is_multiple_of(loader.steps_per_epoch());
        let mut val_loss = None;
        if ends_epoch {
            let held_out = data.validation.epoch(0).on_device(&device)?;
            val_loss = Some(group.mean_loss(held_out, |batch| {
                anyhow::Ok((without_graph.loss(batch)?, batch.host.real_tokens()))
            })?);
        }
        if group.is_first()
            && let Some(val_loss) = val_loss
        {
            log.last("val/loss", val_loss);
            log::info!("the validation loss after step {step} is {val_loss:.6}");
        }
        log.commit_or_warn(step);
        if save_times.is_due(step)? || ends_epoch {
            log.flush_or_warn();
            let checkpoint =
                Checkpoint::new(step, batches.cursor(), log.id(), ()).with_loss(val_loss);
            checkpoints.save_in_background(&parameters, &[&optimizer], &checkpoint)?;
        }
    }
    checkpoints.wait_for_copies()?;
    let status = if save_times.is_stopping() { Status::Killed } else { Status::Finished };
    log.end_as(status)?;
    Ok(status)
}

fn optimizer(parameters: &Parameters, lr: f64, steps: u64) -> Result<FusedAdamW> {
    Ok(FusedAdamW::new(parameters, Schedule::cosine(lr, steps).with_warm_up(steps / 20))?
        .with_betas(0.9, 0.95)
        .with_weight_decay(0.1)
        .without_decay(|_, weight| weight.rank() < 2)
        .with_max_norm(1.0))
}

/// Rank 0 alone logs, in the checkpoint's run if there is one.
fn open_log(job: &Job, saved: Option<&Checkpoint>, group: &Group) -> Result<Run> {
    let mut log = Run::disabled();
    if group.is_first() {
        let saved = saved.and_then(Checkpoint::run);
        log = Run::open("go", &job.name, saved, RunConfig::from_env())?;
    }
    log.param("epochs", &job.epochs)?;
    log.param("lr", &job.lr)?;
    Ok(log)
}
