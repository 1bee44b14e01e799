//! Trains a GPT on packed Go games, on one rank or several, and prints its likeliest next moves.
//!
//! `go_gpt DATA CHECKPOINTS [EPOCHS [GAME.sgf]]`. Stop it at any moment, and the same line goes on.

mod model;
mod suggest;

use anyhow::{Context, Result, bail, ensure};
use candle_core::{DType, Device};
use tallow_go::{GoConfig, GoDataset, Split};
use tallow_mlflow::{Run, RunConfig, Status};
use tallow_train::{Checkpoint, Checkpoints, FusedAdamW, Group, Parameters, Schedule, Termination};

use crate::model::Gpt;

/// Over all ranks, so that their number does not change the run.
const BATCH_SIZE: usize = 6;
const SAVE_EVERY: u64 = 50;

fn main() -> Result<()> {
    tallow_ops::keep_freed_memory();
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("info"));
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [data, folder, rest @ ..] = &arguments[..] else {
        bail!("usage: go_gpt DATA CHECKPOINTS [EPOCHS [GAME.sgf]]")
    };
    let epochs = rest.first().map_or(Ok(3), |epochs| epochs.parse()).context("EPOCHS")?;
    let group = Group::join()?;
    let games = open_games(data, &group)?;
    let vocabulary = games.vocabulary().context("DATA is not from `tallow go pack`")?;

    let status = train(&games, vocabulary.size() as usize, epochs, folder, &group)?;
    if status == Status::Finished && group.is_first() {
        suggest::print_next_moves(folder, vocabulary, rest.get(1))?;
    }
    group.finish();
    Ok(())
}

fn train(
    games: &GoDataset,
    tokens: usize,
    epochs: u64,
    folder: &str,
    group: &Group,
) -> Result<Status> {
    let termination = Termination::watch()?;
    let device = group.device()?;
    let parameters = Parameters::new(0);
    let model = Gpt::new(tokens, parameters.builder(DType::F32, &device))?;
    let without_graph = Gpt::new(tokens, parameters.inference_builder(DType::F32, &device))?;
    let loader = games.train()?;
    let mut optimizer = optimizer(&parameters, epochs * loader.steps_per_epoch())?;

    let mut checkpoints = Checkpoints::new(folder, 2, group);
    let saved = checkpoints.load_with(&parameters, &mut [&mut optimizer])?;
    let log = open_log(saved.as_ref(), group)?;
    let mut batches = loader.epochs(0..epochs);
    if let Some(saved) = &saved {
        batches = batches.resume(&saved.cursor)?;
    }

    let mut status = Status::Finished;
    while status == Status::Finished
        && let Some(batch) = batches.next().transpose()?
    {
        let loss = model.loss(&batch.to_device(&device)?)?;
        let mut gradients = loss.backward()?;
        group.average_gradients(&parameters, &mut gradients, batch.real_tokens() as f64)?;
        log.add("train/gradient_norm", optimizer.step(&gradients)?);
        log.add("train/loss", &loss);

        let step = optimizer.steps();
        let ends_epoch = step.is_multiple_of(loader.steps_per_epoch());
        let val_loss =
            ends_epoch.then(|| validate(&without_graph, games, group, &device)).transpose()?;
        if let Some(val_loss) = val_loss.filter(|_| group.is_first()) {
            log.last("val/loss", val_loss);
            log::info!("the validation loss after step {step} is {val_loss:.6}");
        }
        log.commit(step)?;
        if termination.is_requested(group)? {
            status = Status::Killed;
        }
        if ends_epoch || status == Status::Killed || step.is_multiple_of(SAVE_EVERY) {
            log.flush()?;
            let checkpoint =
                Checkpoint::new(step, batches.cursor(), log.id(), ()).with_loss(val_loss);
            checkpoints.save_in_background(&parameters, &[&optimizer], &checkpoint)?;
        }
    }
    checkpoints.wait()?;
    log.end_as(status)?;
    Ok(status)
}

fn open_games(data: &str, group: &Group) -> Result<GoDataset> {
    let ranks = group.shard().world_size();
    ensure!(BATCH_SIZE.is_multiple_of(ranks), "{ranks} ranks cannot share a batch of {BATCH_SIZE}");
    let config = GoConfig::default()
        .with_shard(group.shard())
        .with_batch_size(BATCH_SIZE / ranks)
        .with_keep_remainder(true);
    Ok(GoDataset::open(data, config)?)
}

fn optimizer(parameters: &Parameters, steps: u64) -> Result<FusedAdamW> {
    Ok(FusedAdamW::new(parameters, Schedule::cosine(4e-3, steps).with_warm_up(steps / 20))?
        .with_betas(0.9, 0.95)
        .with_weight_decay(0.1)
        .without_decay(|_, weight| weight.rank() < 2)
        .with_max_norm(1.0))
}

/// Rank 0 alone logs, in the checkpoint's run if there is one.
fn open_log(saved: Option<&Checkpoint>, group: &Group) -> Result<Run> {
    Ok(match saved {
        _ if !group.is_first() => Run::disabled(),
        Some(Checkpoint { run_id: Some(id), step, .. }) => {
            Run::resume(id, *step, RunConfig::from_env())?
        }
        _ => tallow_mlflow::start("go", "gpt")?,
    })
}

fn validate(model: &Gpt, games: &GoDataset, group: &Group, device: &Device) -> Result<f64> {
    let mut sum = 0.0;
    let mut count = 0.0;
    for batch in games.evaluation(Split::Val)?.epoch(0) {
        let batch = batch?;
        let tokens = batch.real_tokens() as f64;
        sum += tokens * f64::from(model.loss(&batch.to_device(device)?)?.to_scalar::<f32>()?);
        count += tokens;
    }
    Ok(group.mean(sum, count)?)
}
