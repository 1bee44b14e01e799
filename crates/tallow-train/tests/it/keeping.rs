//! Which checkpoints stay, and what can be seen of them without a model.

use std::path::Path;

use anyhow::Result;
use candle_core::{DType, Device};
use tallow_train::{Checkpoint, Checkpoints, Error, Group, Saved};

use crate::checkpoints::cursor;
use crate::states::of_model;
use crate::{model, weights};

/// A model whose seed is the step.
fn save(checkpoints: &mut Checkpoints<'_>, step: u64, loss: Option<f64>) -> Result<()> {
    let checkpoint = Checkpoint::new(step, cursor(), Some("run"), [step; 2]).with_loss(loss);
    checkpoints.save_with(&model(step, 2, DType::F32).0, &[], &checkpoint)?;
    Ok(())
}

fn steps(folder: impl AsRef<Path>) -> Vec<u64> {
    Saved::all(folder).unwrap().iter().map(|saved| saved.step).collect()
}

/// Changes a weight, and not the file's size.
fn damage(saved: &Saved) -> Result<()> {
    let path = saved.path.join("weights.safetensors");
    let mut bytes = std::fs::read(&path)?;
    *bytes.last_mut().unwrap() ^= 1;
    Ok(std::fs::write(path, bytes)?)
}

#[test]
fn the_best_is_kept_beside_the_newest_across_restarts() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let group = Group::alone();
    let losses = [Some(3.0), Some(1.0), None, Some(f64::NAN), Some(1.0), Some(0.5), None, None];
    let kept: [&[u64]; 8] =
        [&[0], &[0, 1], &[1, 2], &[1, 2, 3], &[1, 3, 4], &[4, 5], &[5, 6], &[5, 6, 7]];
    for (step, (loss, kept)) in (0..).zip(losses.into_iter().zip(kept)) {
        save(&mut Checkpoints::new(folder.path(), 2, &group), step, loss)?;
        assert_eq!(steps(&folder), kept);
    }
    assert_eq!((Saved::best(&folder)?.step, Saved::newest(&folder)?.step), (5, 7));
    Ok(())
}

#[test]
fn a_damaged_checkpoint_takes_no_whole_one_s_place() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let group = Group::alone();
    let mut checkpoints = Checkpoints::new(folder.path(), 2, &group);
    save(&mut checkpoints, 1, Some(2.0))?;
    save(&mut checkpoints, 2, None)?;
    save(&mut checkpoints, 3, None)?;
    damage(&Saved::newest(&folder)?)?;
    assert_eq!(Saved::newest(&folder)?.step, 2);
    save(&mut checkpoints, 4, Some(3.0))?;
    assert_eq!(steps(&folder), [1, 2, 3, 4]);

    damage(&Saved::best(&folder)?)?;
    (5..8).try_for_each(|step| save(&mut checkpoints, step, None))?;
    assert_eq!((steps(&folder), Saved::best(&folder)?.step), (vec![4, 6, 7], 4));
    Ok(())
}

#[test]
fn a_model_runs_from_a_checkpoint_with_no_group_optimizer_or_state_type() -> Result<()> {
    let folder = tempfile::tempdir()?;
    assert!(matches!(Saved::newest(&folder), Err(Error::NoCheckpoint { .. })));
    save(&mut Checkpoints::new(folder.path(), 1, &Group::alone()), 7, None)?;
    assert!(Saved::best(&folder).unwrap_err().to_string().ends_with("saved with a loss"));

    let saved = Saved::newest(&folder)?;
    assert_eq!((saved.step, saved.run_id.as_deref(), saved.state()?), (7, Some("run"), [7, 7]));
    assert_eq!(saved.shapes()?["weight"], (DType::F32, vec![2, 3]));
    assert_eq!(
        of_model(saved.builder(DType::F32, &Device::Cpu)?, 2),
        weights(&model(7, 2, DType::F32).0)
    );
    let error = saved.ema_builder(DType::F32, &Device::Cpu).err().unwrap().to_string();
    assert!(error.contains("holds no average of the weights"), "{error}");

    damage(&saved)?;
    assert_eq!(Saved::open(&saved.path)?.step, 7, "looking reads no tensor");
    assert!(matches!(saved.builder(DType::F32, &Device::Cpu), Err(Error::Damaged { .. })));
    Ok(())
}
