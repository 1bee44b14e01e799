use std::fs;
use std::path::Path;

use anyhow::Result;
use candle_core::{DType, Device};
use serde_json::{Value, json};
use tallow_ops::{Linear, Lora};
use tallow_train::{Parameters, Role};

use crate::frozen::{LORA, layer, output, train, with_lora, write_model};
use crate::{assert_close, numbers};

fn json_at(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names =
        Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn a_model_is_exported_merged_in_its_trained_type_with_its_tokenizer() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [base, out] = ["base", "out"].map(|name| folder.path().join(name));
    write_model(&base, 2.0)?;
    fs::write(base.join("tokenizer.json"), "the tokenizer")?;
    let (parameters, model) = with_lora(&base, DType::F32)?;
    train(&parameters, &model)?;
    parameters.export_model(&out, Some(Lora::new(LORA)))?;

    assert_eq!(names_in(&out), ["config.json", "model.safetensors", "tokenizer.json"]);
    assert_eq!(fs::read(out.join("tokenizer.json"))?, b"the tokenizer");
    let config = json!({"dtype": "float32", "torch_dtype": "float32", "hidden_size": 3});
    assert_eq!(json_at(&out.join("config.json")), config);
    let stored = candle_core::safetensors::load(out.join("model.safetensors"), &Device::Cpu)?;
    assert_eq!(stored.len(), 2);
    let merged = Linear::from_weights(stored["up.weight"].clone(), Some(stored["up.bias"].clone()));
    assert_close(&numbers(&output(&merged)), &numbers(&output(&model)), 1e-5);
    assert!(numbers(&output(&merged))[0] < 10.9);

    // A second export replaces the first whole, and leaves other files alone.
    fs::remove_file(base.join("tokenizer.json"))?;
    fs::write(out.join("notes.txt"), "mine")?;
    with_lora(&base, DType::BF16)?.0.export_model(&out, Some(Lora::new(LORA)))?;
    assert_eq!(names_in(&out), ["config.json", "model.safetensors", "notes.txt"]);
    assert_eq!(json_at(&out.join("config.json"))["dtype"], "bfloat16");
    Ok(())
}

#[test]
fn an_adapter_has_peft_s_names_and_settings() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [base, out] = ["base", "out"].map(|name| folder.path().join(name));
    write_model(&base, 2.0)?;
    with_lora(&base, DType::F32)?.0.export_adapter(&out, Lora::new(LORA))?;

    let stored =
        candle_core::safetensors::load(out.join("adapter_model.safetensors"), &Device::Cpu)?;
    assert_eq!(stored.len(), 2);
    assert_eq!(stored["base_model.model.up.lora_A.weight"].dims(), [2, 3]);
    let config = json_at(&out.join("adapter_config.json"));
    assert_eq!(config["target_modules"], json!(["up"]));
    assert_eq!(config["base_model_name_or_path"], json!(base));
    assert_eq!([&config["r"], &config["lora_alpha"]], [&json!(2), &json!(2.0)]);
    Ok(())
}

#[test]
fn an_export_that_would_lose_training_is_refused() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [base, out] = ["base", "out"].map(|name| folder.path().join(name));
    write_model(&base, 2.0)?;
    let role = |name: &str| if Lora::owns(name) { Role::New } else { Role::Tuned };
    let parameters = Parameters::pretrained(&base, 0, role)?;
    layer(parameters.builder(DType::F32, &Device::Cpu))?;
    let cases = [
        (parameters.export_model(&out, None), "lora must be given, since the model has up.lora_A"),
        (parameters.export_model(&out, Some(Lora::new(3))), "lora has rank 3, but up.lora_A"),
        (parameters.export_adapter(&out, Lora::new(LORA)), "cannot hold up.bias, up.weight"),
    ];
    for (outcome, cause) in cases {
        let error = outcome.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(!out.exists());
    Ok(())
}

#[test]
fn an_export_replaces_neither_its_source_nor_another_model() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [base, first, other] = ["base", "first", "other"].map(|name| folder.path().join(name));
    write_model(&base, 2.0)?;
    write_model(&other, 3.0)?;
    let lora = Some(Lora::new(LORA));
    let (parameters, _) = with_lora(&base, DType::F32)?;
    let before = names_in(&other);
    for outcome in [parameters.check_export(&other), parameters.export_model(&other, lora)] {
        let error = outcome.unwrap_err().to_string();
        assert!(error.contains("is no part of a model that Tallow has exported"), "{error}");
    }
    assert_eq!(names_in(&other), before);

    parameters.export_model(&first, lora)?;
    let error = with_lora(&first, DType::F32)?.0.export_model(&first, lora).unwrap_err();
    assert!(error.to_string().contains("would replace the input"), "{error}");
    let error = parameters.export_adapter(&first, Lora::new(LORA)).unwrap_err();
    assert!(error.to_string().contains("config.json is no part of a LoRA adapter"), "{error}");
    Ok(())
}
