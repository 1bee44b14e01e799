use std::fs;
use std::path::{Path, PathBuf};

use candle_core::DType;
use tallow_loader::{Cursor, LoaderConfig, Plan};
use tallow_train::{Checkpoint, Checkpoints, Error, FusedAdamW, Group, Parameters, Schedule};

use crate::{loss, model, weights};

pub fn cursor() -> Cursor {
    Plan::new(100, &LoaderConfig::default()).unwrap().epochs(2..).cursor()
}

fn optimizer(parameters: &Parameters) -> FusedAdamW {
    FusedAdamW::new(parameters, Schedule::constant(0.1)).unwrap()
}

/// With the settings that the fixtures were saved with, and an `eps` too small to count.
pub fn fixture_optimizer(parameters: &Parameters) -> FusedAdamW {
    let optimizer = FusedAdamW::new(parameters, Schedule::constant(0.5)).unwrap();
    optimizer.with_betas(0.5, 0.5).with_eps(1e-30).with_weight_decay(0.0)
}

/// Trains, and saves after each step. Gives each checkpoint's folder and weights.
fn train(folder: &Path, keep: usize, steps: &[u64]) -> Vec<(PathBuf, Vec<f64>)> {
    let (parameters, model) = model(1, 2, DType::F32);
    let group = Group::alone();
    let mut optimizer = optimizer(&parameters);
    let mut checkpoints = Checkpoints::new(folder, keep, &group);
    let step = |&step: &u64| {
        optimizer.backward_step(&loss(&model, 0..4)).unwrap();
        let checkpoint = Checkpoint::new(step, cursor(), Some("run"), (0.1, u64::MAX));
        (
            checkpoints.save_with(&parameters, &[&optimizer], &checkpoint).unwrap().unwrap(),
            weights(&parameters),
        )
    };
    steps.iter().map(step).collect()
}

fn load(folder: &Path, parameters: &Parameters) -> Result<Option<u64>, Error> {
    let mut optimizer = optimizer(parameters);
    let loaded = Checkpoints::new(folder, 1, &Group::alone())
        .load_with::<(f64, u64)>(parameters, &mut [&mut optimizer])?;
    Ok(loaded.map(|checkpoint| checkpoint.step))
}

#[test]
fn goes_on_exactly_from_the_last_one_saved_and_keeps_the_newest() {
    let folder = tempfile::tempdir().unwrap();
    let (parameters, model) = model(2, 2, DType::F32);
    assert_eq!(load(&folder.path().join("new"), &parameters).unwrap(), None);
    let unbroken = train(&folder.path().join("other"), 1, &[1, 2, 3, 4, 5]);

    fs::create_dir_all(folder.path().join("checkpoint-000000-step-0")).unwrap();
    fs::write(folder.path().join("checkpoint-000000-step-0/notes.txt"), "mine").unwrap();
    let saved = train(folder.path(), 2, &[50, 90, 7, 7]);
    assert_eq!(
        saved.iter().map(|(path, _)| path.exists()).collect::<Vec<_>>(),
        [false, false, true, true]
    );
    assert!(folder.path().join("checkpoint-000000-step-0/notes.txt").exists());

    let mut optimizer = optimizer(&parameters);
    let loaded = Checkpoints::new(folder.path(), 2, &Group::alone())
        .load_with(&parameters, &mut [&mut optimizer]);
    assert_eq!(loaded.unwrap(), Some(Checkpoint::new(7, cursor(), Some("run"), (0.1, u64::MAX))));
    optimizer.backward_step(&loss(&model, 0..4)).unwrap();
    assert_eq!(weights(&parameters), unbroken[4].1);
}

#[test]
fn any_cut_or_changed_byte_leads_to_the_one_before_or_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let saved = train(folder.path(), 2, &[1, 2]);
    let (parameters, _) = model(2, 2, DType::F32);
    for file in fs::read_dir(&saved[1].0).unwrap().map(|entry| entry.unwrap().path()) {
        let whole = fs::read(&file).unwrap();
        for at in 0..whole.len() - 1 {
            let mut changed = whole.clone();
            changed[at] ^= 0x10;
            for bytes in [&whole[..at], &changed] {
                fs::write(&file, bytes).unwrap();
                assert_eq!(
                    (load(folder.path(), &parameters).unwrap(), weights(&parameters)),
                    (Some(1), saved[0].1.clone()),
                    "{file:?} at {at}"
                );
            }
        }
        fs::write(&file, whole).unwrap();
    }
    fs::remove_dir_all(&saved[0].0).unwrap();
    fs::write(saved[1].0.join("weights.safetensors"), "version https://git-lfs.github.com/spec/v1")
        .unwrap();
    assert!(
        load(folder.path(), &parameters)
            .unwrap_err()
            .to_string()
            .contains("weights.safetensors: damaged: it is a Git LFS")
    );
    fs::write(saved[1].0.join("checkpoint.json"), r#"{"version": 4}"#).unwrap();
    assert!(load(folder.path(), &parameters).unwrap_err().to_string().contains("upgrade Tallow"));
}

#[test]
fn another_model_gets_a_list_of_differences_and_is_left_as_it_was() {
    let folder = tempfile::tempdir().unwrap();
    train(folder.path(), 1, &[1]);
    let refusal = |parameters: &Parameters| {
        let before = weights(parameters);
        let error = load(folder.path(), parameters).unwrap_err();
        assert_eq!(weights(parameters), before);
        error.to_string().split_once("does not fit this model: ").unwrap().1.to_owned()
    };
    assert_eq!(
        refusal(&model(2, 5, DType::F32).0),
        "bias is F32 [2], not F32 [5]; weight is F32 [2, 3], not F32 [5, 3]"
    );
    assert!(refusal(&model(2, 2, DType::F16).0).starts_with("bias is F32 [2], not F16 [2]"));
    let renamed = model(2, 2, DType::F32)
        .0
        .named()
        .into_iter()
        .map(|(name, var)| (name.replace("bias", "shift"), var));
    assert_eq!(
        refusal(&Parameters::from_vars(renamed)),
        "shift is missing; bias is not in the model"
    );

    let (parameters, _) = model(2, 2, DType::F32);
    let group = Group::alone();
    let before = weights(&parameters);
    let checkpoints = Checkpoints::new(folder.path(), 1, &group);
    let mut partial = optimizer(&Parameters::from_vars(parameters.named().into_iter().take(1)));
    let error = checkpoints.load_with::<(f64, u64)>(&parameters, &mut [&mut partial]).unwrap_err();
    assert!(matches!(error, tallow_train::Error::Mismatch { .. }), "{error}");
    let error = checkpoints.load_with::<String>(&parameters, &mut []).unwrap_err();
    assert!(matches!(error, tallow_train::Error::State { .. }), "{error}");
    assert_eq!(weights(&parameters), before);
    assert!(
        checkpoints.load_with::<(f64, u64)>(&parameters, &mut []).unwrap().is_some()
            && weights(&parameters) != before
    );
}

#[test]
fn a_state_that_would_not_load_and_a_second_writer_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let group = Group::alone();
    let (parameters, _) = model(1, 2, DType::F32);
    let [mut first, mut second] = [(); 2].map(|()| Checkpoints::new(folder.path(), 1, &group));
    let best = |loss: f64| Checkpoint::new(1, cursor(), None, loss);
    assert!(matches!(
        first.save_with(&parameters, &[], &best(f64::INFINITY)),
        Err(Error::State { .. })
    ));
    first.save_with(&parameters, &[], &best(1.0)).unwrap();
    assert!(matches!(second.save_with(&parameters, &[], &best(1.0)), Err(Error::Busy { .. })));
}

#[test]
fn the_first_version_opens_whole() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/v1/checkpoints");
    let (parameters, model) = model(1, 1, DType::F32);
    let group = Group::alone();
    let mut optimizer = fixture_optimizer(&parameters);
    let loaded = Checkpoints::new(folder, 1, &group)
        .load_with::<Vec<String>>(&parameters, &mut [&mut optimizer]);
    let Checkpoint { step, cursor, run_id, state, .. } = loaded.unwrap().unwrap();
    assert_eq!(
        (step, cursor.epoch(), cursor.place(), run_id.unwrap(), state),
        (7, 2, 64, "run".into(), vec!["围棋".into()])
    );
    assert_eq!(weights(&parameters), [4.0, 1.0, 2.0, 3.0]);

    // With a gradient of zero, the step is the saved moments': 0.5 × (1 × 0.5) / √(8 × 0.5).
    let mut gradients = loss(&model, 0..1).backward().unwrap();
    parameters.vars().iter().for_each(|var| drop(gradients.insert(var, var.zeros_like().unwrap())));
    optimizer.step(&gradients).unwrap();
    assert_eq!(weights(&parameters), [3.875, 0.875, 1.875, 2.875]);
}
