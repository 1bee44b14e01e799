//! Trains on packed Go games, with evaluation, metrics, telemetry and resume, on one rank or several.
//!
//! `train_go DATA CHECKPOINTS [EPOCHS]`. Stop it at any moment, and the same line goes on.

use anyhow::{Context, Result, bail, ensure};
use candle_core::{D, DType, Module, Tensor};
use candle_nn::{Activation, Optimizer, embedding, linear, ops::log_softmax, seq};
use tallow_go::{GoConfig, GoDataset, GoTensors, Split};
use tallow_mlflow::{Run, RunConfig, Status};
use tallow_train::{AdamW, Checkpoint, Checkpoints, Group, Parameters, Termination};

/// Over all ranks, so that their number does not change the run.
const BATCH_SIZE: usize = 12;
const WIDTH: usize = 32;
const SAVE_EVERY: u64 = 10;

fn main() -> Result<()> {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("info"));
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [data, folder, rest @ ..] = &arguments[..] else {
        bail!("usage: train_go DATA CHECKPOINTS [EPOCHS]")
    };
    let epochs = rest.first().map_or(Ok(3), |epochs| epochs.parse())?;

    let (termination, group) = (Termination::watch()?, Group::join()?);
    let (device, ranks, mut config) =
        (group.device()?, group.shard().world_size(), GoConfig::default());
    ensure!(BATCH_SIZE.is_multiple_of(ranks), "{ranks} ranks cannot share a batch of {BATCH_SIZE}");
    (config.shard, config.batch_size, config.keep_remainder) =
        (group.shard(), BATCH_SIZE / ranks, true);
    let games = GoDataset::open(data, config.clone())?;
    let tokens = games.vocabulary().context("DATA is not from `tallow go pack`")?.size() as usize;

    let parameters = Parameters::new(config.seed);
    let builder = parameters.builder(DType::F32, &device);
    let model = seq()
        .add(embedding(tokens, WIDTH, builder.pp("tokens"))?)
        .add(Activation::Silu)
        .add(linear(WIDTH, tokens, builder.pp("head"))?);
    let mut optimizer = AdamW::new_lr(parameters.vars(), 3e-3)?;

    let mut checkpoints = Checkpoints::new(folder, 2, &group);
    let (mut batches, mut step, mut run_id) = (games.train()?.epochs(0..epochs), 0, None);
    if let Some(saved) = checkpoints.load::<()>(&parameters, &mut [&mut optimizer])? {
        (batches, step, run_id) = (batches.resume(&saved.cursor)?, saved.step, saved.run_id);
    }
    let log = match run_id {
        _ if !group.is_first() => Run::disabled(),
        Some(id) => Run::resume(&id, step, RunConfig::from_env())?,
        None => tallow_mlflow::start("go", "example")?,
    };
    log.params(&config)?;
    let _telemetry = group.is_first().then(|| tallow_telemetry::record(log.recorder()));

    let mut is_stopping = false;
    while !is_stopping && let Some(batch) = batches.next().transpose()? {
        step += 1;
        log::debug!("step {step}: records {:?}", &batch.records[..batch.real_rows]);
        let count = batch.mask.iter().flatten().map(|&counts| f64::from(counts)).sum::<f64>();
        let loss = (summed_loss(&model, &batch.to_device(&device)?)? / count.max(1.0))?;
        let mut gradients = loss.backward()?;
        group.average_gradients(&parameters, &mut gradients, count)?;
        log.add("train/gradient_norm", parameters.clip_gradients(&mut gradients, 1.0)?);
        optimizer.step(&gradients)?;
        log.add("train/loss", &loss); // rank 0's own, which stays on the device
        log.commit(step)?;

        is_stopping = termination.is_requested(&group)?;
        if is_stopping || step % SAVE_EVERY == 0 || batches.cursor().epoch() == epochs {
            log.flush()?;
            checkpoints.save(
                &parameters,
                &[&optimizer],
                &Checkpoint::new(step, batches.cursor(), log.id(), ()),
            )?;
        }
    }

    if !is_stopping {
        let (mut sum, mut count) = (0.0, 0.0);
        for batch in games.evaluation(Split::Val)?.epoch(0) {
            let batch = batch?;
            count += batch.mask.iter().flatten().map(|&counts| f64::from(counts)).sum::<f64>();
            sum += f64::from(summed_loss(&model, &batch.to_device(&device)?)?.to_scalar::<f32>()?);
        }
        let loss = group.mean(sum, count)?;
        log.last("val/loss", loss);
        log.commit(step)?;
        log::info!("the validation loss after step {step} is {loss:.6}");
    }
    log.end_as(if is_stopping { Status::Killed } else { Status::Finished })?;
    group.finish();
    Ok(())
}

/// The cross-entropy, summed over the tokens that are neither padding nor filler.
fn summed_loss(model: &impl Module, batch: &GoTensors) -> Result<Tensor> {
    let scores = log_softmax(&model.forward(&batch.inputs)?, D::Minus1)?;
    let of_labels =
        scores.gather(&batch.labels.unsqueeze(D::Minus1)?, D::Minus1)?.squeeze(D::Minus1)?;
    let mask = batch.mask.as_ref().context("packed games have a mask")?.to_dtype(DType::F32)?;
    Ok((of_labels * mask)?.sum_all()?.neg()?)
}
