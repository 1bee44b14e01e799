use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use candle_core::{DType, Device, Tensor};
use tallow_train::{Checkpoint, Checkpoints, Group};

use crate::checkpoints::cursor;
use crate::states::of_model;
use crate::{model, weights};

/// Tensors in `bf16` that hold one value each.
fn store(path: &Path, tensors: &[(&str, &[usize], f32)]) -> Result<()> {
    let full = |&(name, shape, value): &(&str, &[usize], f32)| {
        Ok((name.to_owned(), Tensor::full(value, shape, &Device::Cpu)?.to_dtype(DType::BF16)?))
    };
    let tensors: HashMap<_, _> = tensors.iter().map(full).collect::<Result<_>>()?;
    Ok(candle_core::safetensors::save(&tensors, path)?)
}

#[test]
fn a_model_in_several_files_loads_under_other_names_and_in_part() -> Result<()> {
    let folder = tempfile::tempdir()?;
    store(
        &folder.path().join("model-1.safetensors"),
        &[("old.weight", &[1, 3], 2.0), ("more", &[1], 0.0)],
    )?;
    store(&folder.path().join("model-2.safetensors"), &[("old.bias", &[1], 5.0)])?;
    std::fs::write(folder.path().join("config.json"), "{}")?;
    let (parameters, _) = model(1, 1, DType::F32);
    let evaluated = parameters.inference_builder(DType::F32, &Device::Cpu);
    let bias = weights(&parameters)[0];

    let unused = parameters
        .load_pretrained(&folder, |name| (name != "bias").then(|| format!("old.{name}")))?;
    assert_eq!(unused, ["more", "old.bias"]);
    assert_eq!(weights(&parameters), [bias, 2.0, 2.0, 2.0]);
    parameters.load_pretrained(&folder, |name| Some(format!("old.{name}")))?;
    assert_eq!(of_model(evaluated, 1), [5.0, 2.0, 2.0, 2.0]);
    Ok(())
}

#[test]
fn what_does_not_fit_is_listed_and_nothing_is_loaded() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("model.safetensors");
    let (parameters, _) = model(1, 1, DType::F32);
    let before = weights(&parameters);
    let refusal =
        || parameters.load_pretrained(&path, |name| Some(name.into())).unwrap_err().to_string();

    store(&path, &[("bias", &[1], 5.0), ("weight", &[3, 1], 2.0)])?;
    assert!(refusal().ends_with("does not fit this model: weight is BF16 [3, 1], not F32 [1, 3]"));
    store(&path, &[("bias", &[1], 5.0)])?;
    assert!(refusal().ends_with("weight is missing"));
    let whole = std::fs::read(&path)?;
    for length in 0..whole.len() {
        std::fs::write(&path, &whole[..length])?;
        assert!(refusal().contains("model.safetensors: damaged"), "{length}: {}", refusal());
    }
    assert_eq!(weights(&parameters), before);
    Ok(())
}

#[test]
fn a_checkpoint_s_folder_gives_its_weights_and_not_its_states() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (trained, _) = model(1, 2, DType::F32);
    let ema = tallow_train::Ema::new(&trained, 0.5)?;
    let checkpoint = Checkpoint::new(1, cursor(), None, ());
    let path = Checkpoints::new(folder.path(), 1, &Group::alone()).save_with(
        &trained,
        &[&ema],
        &checkpoint,
    )?;
    let (parameters, _) = model(2, 2, DType::F32);
    assert!(parameters.load_pretrained(path.unwrap(), |name| Some(name.into()))?.is_empty());
    assert_eq!(weights(&parameters), weights(&trained));
    Ok(())
}
