//! Parameters straight from a model's folder, and checkpoints that leave out the frozen ones.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use candle_core::{DType, Device, Module, Tensor};
use candle_nn::VarBuilder;
use tallow_ops::{Linear, Lora};
use tallow_train::{
    Checkpoint, Checkpoints, Ema, FusedAdamW, Group, Parameters, Role, Saved, Schedule,
};

use crate::checkpoints::cursor;
use crate::{numbers, weights};

pub const LORA: usize = 2;

/// A layer `up` from 3 to 2 in two shards of `bf16`: its weight holds `value`, and its bias 5.
pub fn write_model(folder: &Path, value: f32) -> Result<()> {
    fs::create_dir_all(folder)?;
    let weight = Tensor::full(value, (2, 3), &Device::Cpu)?;
    let bias = Tensor::full(5f32, 2, &Device::Cpu)?;
    for (file, name, tensor) in [("a", "up.weight", weight), ("b", "up.bias", bias)] {
        let tensors = HashMap::from([(name, tensor.to_dtype(DType::BF16)?)]);
        candle_core::safetensors::save(&tensors, folder.join(format!("{file}.safetensors")))?;
    }
    let index = r#"{"weight_map": {"up.weight": "a.safetensors", "up.bias": "b.safetensors"}}"#;
    fs::write(folder.join("model.safetensors.index.json"), index)?;
    fs::write(folder.join("config.json"), r#"{"torch_dtype": "bfloat16", "hidden_size": 3}"#)?;
    Ok(())
}

pub fn layer(builder: VarBuilder<'_>) -> candle_core::Result<Linear> {
    Linear::new(3, 2, builder.pp("up"))?.with_lora(Lora::new(LORA), builder.pp("up"))
}

pub fn with_lora(folder: &Path, dtype: DType) -> Result<(Parameters, Linear)> {
    let role = |name: &str| if Lora::owns(name) { Role::New } else { Role::Frozen };
    let parameters = Parameters::pretrained(folder, 0, role)?;
    let model = layer(parameters.builder(dtype, &Device::Cpu))?;
    Ok((parameters, model))
}

/// For an input of ones.
pub fn output(model: &Linear) -> Tensor {
    model.forward(&Tensor::ones((1, 3), model.weight().dtype(), &Device::Cpu).unwrap()).unwrap()
}

/// Two steps, after which both matrices have moved.
pub fn train(parameters: &Parameters, model: &Linear) -> Result<FusedAdamW> {
    let mut optimizer = FusedAdamW::new(parameters, Schedule::constant(0.25))?;
    for _ in 0..2 {
        optimizer.backward_step(&output(model).sum_all()?)?;
    }
    Ok(optimizer)
}

#[test]
fn each_parameter_takes_the_role_that_it_is_given() -> Result<()> {
    let folder = tempfile::tempdir()?;
    write_model(folder.path(), 2.0)?;
    // The index does not list it, so it is no part of the model.
    fs::copy(folder.path().join("a.safetensors"), folder.path().join("consolidated.safetensors"))?;
    let parameters = Parameters::pretrained(&folder, 0, |name| match name {
        "up.weight" => Role::Frozen,
        "up.bias" => Role::Tuned,
        _ => Role::New,
    })?;
    assert_eq!(parameters.unused(), ["up.bias", "up.weight"]);
    let model = layer(parameters.builder(DType::F32, &Device::Cpu))?;
    assert_eq!(numbers(&output(&model)), [11.0, 11.0]);
    assert!(parameters.unused().is_empty() && !model.weight().track_op());

    train(&parameters, &model)?;
    let names = Vec::from_iter(parameters.named().into_iter().map(|(name, _)| name));
    assert_eq!(names, ["up.bias", "up.lora_A.weight", "up.lora_B.weight"]);
    assert_eq!(numbers(model.weight()), [2.0; 6]);
    assert!(numbers(model.bias().unwrap())[0] < 4.6);
    Ok(())
}

#[test]
fn a_weight_that_the_folder_lacks_is_never_drawn_at_random() -> Result<()> {
    let folder = tempfile::tempdir()?;
    write_model(folder.path(), 2.0)?;
    let parameters = Parameters::pretrained(&folder, 0, |_| Role::Tuned)?;
    let builder = parameters.builder(DType::F32, &Device::Cpu);
    let refusal = |inputs, name| Linear::new(inputs, 2, builder.pp(name)).unwrap_err().to_string();
    assert!(refusal(3, "down").contains("does not fit this model: down.weight is missing"));
    assert!(refusal(4, "up").contains("up.weight is BF16 [2, 3], not F32 [2, 4]"));

    fs::remove_file(folder.path().join("b.safetensors"))?;
    let error = Parameters::pretrained(&folder, 0, |_| Role::Tuned).unwrap_err();
    assert!(error.to_string().contains("b.safetensors: cannot open"), "{error}");
    Ok(())
}

#[test]
fn a_checkpoint_leaves_out_frozen_weights_and_refuses_others() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [base, moved, other, saves] =
        ["base", "moved", "other", "saves"].map(|name| folder.path().join(name));
    write_model(&base, 2.0)?;
    write_model(&moved, 2.0)?;
    write_model(&other, 3.0)?;
    let (trained, model) = with_lora(&base, DType::F32)?;
    let optimizer = train(&trained, &model)?;
    let group = Group::alone();
    let mut checkpoints = Checkpoints::new(&saves, 1, &group);
    checkpoints.save_with(&trained, &[&optimizer], &Checkpoint::new(2, cursor(), None, ()))?;
    let saved = Saved::newest(&saves)?;
    assert!(saved.shapes()?.keys().eq(["up.lora_A.weight", "up.lora_B.weight"]));

    let (resumed, _) = with_lora(&moved, DType::F32)?;
    checkpoints.load_with::<()>(&resumed, &mut [])?;
    assert_eq!(weights(&resumed), weights(&trained));

    let (wrong, _) = with_lora(&other, DType::F32)?;
    let before = weights(&wrong);
    let error = checkpoints.load_with::<()>(&wrong, &mut []).unwrap_err().to_string();
    let cause = format!("up.weight was frozen from {} with other values", base.display());
    assert!(error.contains(&cause) && !error.contains("up.bias"), "{error}");
    assert_eq!(weights(&wrong), before);

    let (rounded, _) = with_lora(&base, DType::BF16)?;
    let error = checkpoints.load_with::<()>(&rounded, &mut []).unwrap_err().to_string();
    assert!(error.contains("as f32, not bf16"), "{error}");
    Ok(())
}

#[test]
fn a_saved_checkpoint_and_an_average_give_the_whole_model() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let base = folder.path().join("base");
    write_model(&base, 2.0)?;
    let (parameters, model) = with_lora(&base, DType::F32)?;
    train(&parameters, &model)?;
    let ema = Ema::new(&parameters, 0.5)?;
    let group = Group::alone();
    let checkpoint = Checkpoint::new(2, cursor(), None, ());
    Checkpoints::new(folder.path().join("saves"), 1, &group).save_with(
        &parameters,
        &[&ema],
        &checkpoint,
    )?;

    let saved = Saved::newest(folder.path().join("saves"))?;
    let cpu = &Device::Cpu;
    let builders = [
        saved.builder(DType::F32, cpu)?,
        saved.ema_builder(DType::F32, cpu)?,
        ema.builder(DType::F32, cpu),
    ];
    for builder in builders {
        assert_eq!(numbers(&output(&layer(builder)?)), numbers(&output(&model)));
    }

    write_model(&base, 3.0)?;
    let error = saved.builder(DType::F32, cpu).err().unwrap().to_string();
    assert!(error.contains("up.weight was frozen from"), "{error}");
    Ok(())
}
