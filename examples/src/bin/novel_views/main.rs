//! Predicts new views of a scene from two others, and scores those that are held out. Stop it at any
//! moment, and the same command line goes on.

mod model;
mod synthetic;
mod validation;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use candle_core::DType;
use candle_nn::loss::mse;
use clap::Parser;
use tallow_mlflow::{Run, RunConfig, Status};
use tallow_multiview::{Bucket, PrepareConfig, SceneConfig, SceneDataset, Size};
use tallow_train::{Checkpoint, Checkpoints, FusedAdamW, Group, Parameters, SaveTimes, Schedule};

use crate::model::{Model, PATCH};
use crate::synthetic::Balls;
use crate::validation::validate;

const VALIDATE_EVERY: u64 = 500;

/// Train a small transformer that predicts new views, and score it on held-out views
#[derive(Parser)]
struct Arguments {
    /// The folder for the prepared scenes and the checkpoints
    out: PathBuf,
    /// One scene or a folder of them [default: synthetic ones]
    #[arg(long)]
    scenes: Option<PathBuf>,
    /// The side of the views in pixels, a multiple of 8
    #[arg(long, default_value_t = 32)]
    side: usize,
    #[arg(long, default_value_t = 16)]
    batch_size: usize,
    #[arg(long, default_value_t = 2000)]
    steps: u64,
    /// The learning rate at its peak
    #[arg(long, default_value_t = 2e-3)]
    lr: f64,
    /// Decides the first weights and the views that are drawn
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Steps between checkpoints
    #[arg(long, default_value_t = 500)]
    save_every: u64,
}

fn main() -> Result<()> {
    tallow_ops::keep_freed_memory();
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("info"));
    let arguments = Arguments::parse();
    let group = Group::alone();
    let device = group.device()?;
    let scenes = open_scenes(&arguments)?;
    let held_out = scenes.validation()?;

    let parameters = Parameters::new(arguments.seed);
    let model = Model::new(parameters.builder(DType::F32, &device))?;
    let without_graph = Model::new(parameters.inference_builder(DType::F32, &device))?;
    let mut optimizer = optimizer(&parameters, &arguments)?;
    let mut save_times = SaveTimes::every(arguments.save_every, &group)?;
    let mut checkpoints = Checkpoints::new(arguments.out.join("checkpoints"), 2, &group);
    let saved = checkpoints.load_with(&parameters, &mut [&mut optimizer])?;
    let mut batches = scenes.train()?.epochs(..);
    if let Some(saved) = &saved {
        batches = batches.resume(&saved.cursor).with_context(|| {
            format!("{} holds another job's checkpoint; name a new folder", arguments.out.display())
        })?;
    }
    let mut batches = batches.on_device(&device)?;
    // Opened last, so that a refused resume does not mark the earlier run as failed.
    let log = open_log(&arguments, saved.as_ref())?;

    while optimizer.steps() < arguments.steps
        && !save_times.is_stopping()
        && let Some(batch) = batches.next().transpose()?
    {
        let loss = mse(&model.predict(&batch)?, &batch.targets.images)?;
        optimizer.backward_step(&loss)?;
        let step = optimizer.steps();
        log.add("train/loss", &loss);
        log.commit_or_warn(step);
        let is_last = step == arguments.steps;
        if step.is_multiple_of(VALIDATE_EVERY) && !is_last {
            validate(&without_graph, &held_out, &device, step, &log)?;
        }
        if save_times.is_due(step)? || is_last {
            log.flush_or_warn();
            let checkpoint = Checkpoint::new(step, batches.cursor(), log.id(), ());
            checkpoints.save_with(&parameters, &[&optimizer], &checkpoint)?;
        }
    }
    if save_times.is_stopping() {
        log.end_as(Status::Killed)?;
        return Ok(());
    }
    validate(&without_graph, &held_out, &device, optimizer.steps(), &log)?;
    log.end()?;
    Ok(())
}

fn open_scenes(arguments: &Arguments) -> Result<SceneDataset> {
    ensure!(arguments.side.is_multiple_of(PATCH), "--side must be a multiple of {PATCH}");
    let size = Size { height: arguments.side, width: arguments.side };
    let mut bucket = Bucket::new(size, 2, 1, arguments.batch_size);
    bucket.window = [3, 4];
    let config = SceneConfig::default()
        .with_buckets([bucket])
        .with_samples_per_scene(64)
        .with_validation_views(0.1)
        .with_targets_between_inputs(true)
        .with_seed(arguments.seed);
    let Some(path) = &arguments.scenes else { return Ok(SceneDataset::new(Balls, config)?) };
    // Decoding each photo once is far faster than doing so at every step.
    let store = arguments.out.join("scenes.store");
    tallow_multiview::prepare(path, &store, &config, &PrepareConfig::new(size), |_, _| {})?;
    Ok(SceneDataset::open(store, config)?)
}

fn optimizer(parameters: &Parameters, arguments: &Arguments) -> Result<FusedAdamW> {
    let schedule =
        Schedule::cosine(arguments.lr, arguments.steps).with_warm_up(arguments.steps / 20);
    Ok(FusedAdamW::new(parameters, schedule)?
        .with_betas(0.9, 0.95)
        .with_weight_decay(0.05)
        .with_max_norm(1.0))
}

fn open_log(arguments: &Arguments, saved: Option<&Checkpoint>) -> Result<Run> {
    let name = arguments.out.file_name().unwrap_or_default().to_string_lossy();
    let log = Run::open("scenes", &name, saved.and_then(Checkpoint::run), RunConfig::from_env())?;
    log.param("steps", &arguments.steps)?;
    log.param("lr", &arguments.lr)?;
    log.param("seed", &arguments.seed)?;
    Ok(log)
}
