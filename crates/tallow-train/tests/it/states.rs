//! States beside the weights in a checkpoint.

use std::path::Path;

use anyhow::Result;
use candle_core::{DType, Device, Var};
use candle_nn::{Linear, VarBuilder};
use serde_json::{Value, json};
use tallow_train::{
    Accumulator, Checkpoint, Checkpoints, Ema, FusedAdamW, Group, Parameters, Saved, Schedule,
    State, StateError,
};

use crate::checkpoints::{cursor, fixture_optimizer};
use crate::{assert_close, loss, model, numbers, weights};

struct Count(u32);

impl State for Count {
    fn kind(&self) -> &str {
        "count"
    }

    fn values(&self) -> Result<Value, StateError> {
        Ok(json!(self.0))
    }

    fn restore(&mut self, values: Value) -> Result<(), StateError> {
        self.0 = serde_json::from_value(values)?;
        Ok(())
    }
}

struct Job {
    parameters: Parameters,
    model: Linear,
    optimizer: FusedAdamW,
    accumulator: Accumulator,
    ema: Ema,
    batches: Count,
}

impl Job {
    fn new(seed: u64, dtype: DType) -> Result<Self> {
        let (parameters, model) = model(seed, 2, dtype);
        Ok(Self {
            optimizer: FusedAdamW::new(&parameters, Schedule::cosine(0.01, 8).with_warm_up(2))?,
            accumulator: Accumulator::new(&parameters, 3)?,
            ema: Ema::new(&parameters, 0.9)?,
            batches: Count(0),
            parameters,
            model,
        })
    }

    fn train(&mut self) -> Result<()> {
        let gradients = loss(&self.model, self.batches.0..self.batches.0 + 4).backward()?;
        self.batches.0 += 1;
        if let Some((gradients, _)) = self.accumulator.add(&gradients, 4.0)? {
            self.optimizer.step(&gradients)?;
            self.ema.update()?;
        }
        Ok(())
    }

    fn states(&self) -> [&dyn State; 4] {
        [&self.optimizer, &self.accumulator, &self.ema, &self.batches]
    }

    fn load(&mut self, checkpoints: &Checkpoints<'_>) -> Result<()> {
        let states: &mut [&mut dyn State] =
            &mut [&mut self.optimizer, &mut self.accumulator, &mut self.ema, &mut self.batches];
        checkpoints.load_with::<()>(&self.parameters, states)?.unwrap();
        Ok(())
    }

    fn outcome(&self) -> [Vec<f64>; 2] {
        [weights(&self.parameters), of_model(self.ema.builder(DType::F32, &Device::Cpu), 2)]
    }
}

/// In the order of [`weights`].
pub fn of_model(builder: VarBuilder<'_>, outputs: usize) -> Vec<f64> {
    let model = candle_nn::linear(3, outputs, builder).unwrap();
    assert!(!model.weight().track_op(), "it should build no graph");
    [numbers(model.bias().unwrap()), numbers(model.weight())].concat()
}

#[test]
fn a_job_that_restarts_after_every_batch_ends_as_the_unbroken_one() -> Result<()> {
    for dtype in [DType::F32, DType::BF16] {
        let folder = tempfile::tempdir()?;
        let group = Group::alone();
        let mut checkpoints = Checkpoints::new(folder.path(), 1, &group);
        let mut unbroken = Job::new(1, dtype)?;
        let mut job = Job::new(1, dtype)?;
        for batch in 0..24 {
            unbroken.train()?;
            job.train()?;
            let checkpoint = Checkpoint::new(batch, cursor(), None, ());
            checkpoints.save_in_background(&job.parameters, &job.states(), &checkpoint)?;
            // What changes during a save is not in it.
            (0..3).try_for_each(|_| job.train())?;
            job = Job::new(2, dtype)?;
            job.load(&checkpoints)?;
            assert_eq!(job.outcome(), unbroken.outcome(), "{dtype:?}, batch {batch}");
        }
        assert_ne!(job.outcome()[0], Job::new(1, dtype)?.outcome()[0]);
        let stored = Saved::newest(&folder)?.ema_builder(DType::F32, &Device::Cpu)?;
        assert_eq!(of_model(stored, 2), unbroken.outcome()[1]);
    }
    Ok(())
}

#[test]
fn the_average_starts_at_the_first_update_and_decays() -> Result<()> {
    let (parameters, _) = model(1, 1, DType::F32);
    let mut ema = Ema::new(&parameters, 0.75)?;
    for (value, average) in [(8.0, 8.0), (0.0, 6.0), (2.0, 5.0)] {
        for var in parameters.vars() {
            var.set(&(var.ones_like()? * value)?)?;
        }
        ema.update()?;
        assert_eq!(of_model(ema.builder(DType::F32, &Device::Cpu), 1), [average; 4]);
    }
    Ok(())
}

#[test]
fn a_state_that_is_missing_or_left_over_is_named_and_nothing_changes() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let group = Group::alone();
    let mut checkpoints = Checkpoints::new(folder.path(), 1, &group);
    let saved = Job::new(1, DType::F32)?;
    checkpoints.save_with(
        &saved.parameters,
        &[&saved.ema, &Count(5)],
        &Checkpoint::new(1, cursor(), None, ()),
    )?;

    let mut job = Job::new(2, DType::F32)?;
    let before = job.outcome();
    let error =
        checkpoints.load_with::<()>(&job.parameters, &mut [&mut job.batches, &mut job.optimizer]);
    let message = error.unwrap_err().to_string();
    assert!(message.ends_with(
        "it has no optimizer-0.safetensors; no state is given for its ema-0.safetensors"
    ));
    assert_eq!((job.outcome(), job.batches.0), (before, 0));
    Ok(())
}

#[test]
fn a_failed_save_in_the_background_is_the_next_call_s_error() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let group = Group::alone();
    let (parameters, _) = model(1, 2, DType::F32);
    let path = folder.path().join("job");
    let mut checkpoints = Checkpoints::new(&path, 1, &group);
    let checkpoint = Checkpoint::new(1, cursor(), None, ());
    checkpoints.save_in_background(&parameters, &[], &checkpoint)?;
    assert!(checkpoints.wait()?.unwrap().join("weights.safetensors").exists());

    std::fs::remove_dir_all(&path)?;
    std::fs::write(&path, "a file")?;
    let outcome = checkpoints
        .save_in_background(&parameters, &[], &checkpoint)
        .and_then(|()| checkpoints.wait());
    assert!(outcome.unwrap_err().to_string().contains("job"));
    Ok(())
}

fn fixture(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures").join(name)
}

/// With a gradient of zero, the step is the saved moments': 0.5 × (1 × 0.5) / √(8 × 0.5).
fn step_without_gradient(parameters: &Parameters, optimizer: &mut FusedAdamW) -> Result<()> {
    let mut gradients = candle_core::backprop::GradStore::default();
    for var in parameters.vars() {
        gradients.insert(&var, var.zeros_like()?);
    }
    optimizer.step(&gradients)?;
    Ok(())
}

#[test]
fn the_first_version_s_half_precision_moments_are_widened() -> Result<()> {
    let (parameters, _) = model(1, 1, DType::F16);
    let mut optimizer = fixture_optimizer(&parameters);
    let group = Group::alone();
    let checkpoints = Checkpoints::new(fixture("v1-half/checkpoints"), 1, &group);
    checkpoints.load_with::<Value>(&parameters, &mut [&mut optimizer])?;
    step_without_gradient(&parameters, &mut optimizer)?;
    assert_eq!(weights(&parameters), [3.875, 0.875, 1.875, 2.875]);
    Ok(())
}

#[test]
fn the_second_version_opens_whole() -> Result<()> {
    let (parameters, _) = model(1, 1, DType::F16);
    let mut optimizer = fixture_optimizer(&parameters);
    let mut ema = Ema::new(&parameters, 0.5)?;
    let group = Group::alone();
    let checkpoints = Checkpoints::new(fixture("v2/checkpoints"), 1, &group);
    let loaded = checkpoints.load_with::<Value>(&parameters, &mut [&mut optimizer, &mut ema])?;
    assert_eq!(loaded.unwrap().loss, Some(0.25));

    ema.update()?;
    assert_eq!(of_model(ema.builder(DType::F32, &Device::Cpu), 1), [5.0, 3.5, 4.0, 4.5]);
    // Each master is 0.0003 above its weight, which only the weight below 1 can show.
    step_without_gradient(&parameters, &mut optimizer)?;
    assert_close(&weights(&parameters), &[3.875, 0.875 + 2f64.powi(-11), 1.875, 2.875], 0.0);
    Ok(())
}

#[test]
fn the_fused_optimizer_goes_on_from_the_first_version_s() -> Result<()> {
    let (parameters, _) = model(1, 1, DType::F32);
    let mut optimizer = FusedAdamW::new(&parameters, Schedule::linear(1.0, 2000))?;
    let group = Group::alone();
    Checkpoints::new(fixture("v1/checkpoints"), 1, &group)
        .load_with::<Value>(&parameters, &mut [&mut optimizer])?;
    assert_eq!((optimizer.steps(), optimizer.learning_rate()), (1000, 0.5));
    Ok(())
}

#[test]
fn an_optimizer_file_with_numbered_moments_loads() -> Result<()> {
    let parameters = line_with_batch_norm()?;
    let mut optimizer = fixture_optimizer(&parameters);
    optimizer.load(fixture("adamw/numbered.safetensors"))?;
    assert_second_step_follows_the_moments(&parameters, &mut optimizer)
}

#[test]
fn a_checkpoint_with_moments_for_a_batch_norm_s_statistics_loads() -> Result<()> {
    let parameters = line_with_batch_norm()?;
    let mut optimizer = fixture_optimizer(&parameters);
    let folder = fixture("adamw/checkpoints");
    Checkpoints::new(folder, 1, &Group::alone())
        .load_with::<()>(&parameters, &mut [&mut optimizer])?;
    assert_second_step_follows_the_moments(&parameters, &mut optimizer)
}

/// The parameters that the files in `fixtures/adamw` belong to. The former `AdamW` wrote them.
fn line_with_batch_norm() -> Result<Parameters> {
    let mut vars = Vec::new();
    for name in ["bias", "norm.running_mean", "weight"] {
        vars.push((name.to_owned(), Var::zeros(1, DType::F32, &Device::Cpu)?));
    }
    Ok(Parameters::from_vars(vars))
}

/// The files hold one step, with the gradients 2 for `bias` and -4 for `weight`. After a second one
/// with no gradient, the corrected moments are g / 3 and g² / 3, so a weight moves by 0.5 / √3.
fn assert_second_step_follows_the_moments(
    parameters: &Parameters,
    optimizer: &mut FusedAdamW,
) -> Result<()> {
    assert_eq!(optimizer.steps(), 1);
    let before = weights(parameters);
    step_without_gradient(parameters, optimizer)?;
    let change = 0.5 / 3f64.sqrt();
    assert_close(&weights(parameters), &[before[0] - change, 0.0, before[2] + change], 1e-6);
    Ok(())
}
