//! `finetune` on a tiny model. The conformance tests hold its numbers against transformers'.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};

use candle_core::{DType, Device, Tensor, safetensors};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tallow_ops::Noise;
use tallow_runs::Runs;

const IDS: usize = 20;
const WIDTH: usize = 32;

/// The folder `model`, of one layer, and `train.bin`, in which each id is 7 more than the last.
fn with_model(tokens: u16) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let ids = (0..tokens).flat_map(|place| (place * 7 % IDS as u16).to_le_bytes());
    std::fs::write(folder.path().join("train.bin"), Vec::from_iter(ids)).unwrap();

    let mut weights = HashMap::new();
    let mut add_matrix = |name: String, rows: usize| {
        let values = Noise::new(0).named(&name).normal((rows, WIDTH), DType::F32, &Device::Cpu);
        weights.insert(format!("{name}.weight"), (values.unwrap() * 0.2).unwrap());
    };
    add_matrix("model.embed_tokens".into(), IDS);
    add_matrix("lm_head".into(), IDS);
    for name in ["q", "k", "v", "o"] {
        add_matrix(format!("model.layers.0.self_attn.{name}_proj"), WIDTH);
    }
    for name in ["gate", "up", "down"] {
        add_matrix(format!("model.layers.0.mlp.{name}_proj"), WIDTH);
    }
    for name in ["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"] {
        let ones = Tensor::ones(WIDTH, DType::F32, &Device::Cpu).unwrap();
        weights.insert(format!("model.{name}.weight"), ones);
    }
    std::fs::create_dir(folder.path().join("model")).unwrap();
    safetensors::save(&weights, folder.path().join("model/model.safetensors")).unwrap();
    write_config(folder.path(), json!({}));
    folder
}

fn write_config(folder: &Path, changes: Value) {
    let mut config = json!({
        "model_type": "llama",
        "vocab_size": IDS,
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    });
    config.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    std::fs::write(folder.join("model/config.json"), config.to_string()).unwrap();
}

fn command(folder: &Path, out: &str, flags: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_finetune"));
    command.args(["model", "train.bin", out, "--id-type", "u16", "--seq-len", "24"]);
    command.args(flags.split_whitespace()).current_dir(folder).env_clear();
    command.envs([("TALLOW_CACHE", "cache"), ("TALLOW_RUNS", "runs"), ("CANDLE_NUM_THREADS", "1")]);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Runs to the end, and gives the sample.
fn finish(folder: &Path, out: &str, flags: &str) -> String {
    let output = command(folder, out, flags).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn error_of(folder: &Path, out: &str, flags: &str) -> String {
    let output = command(folder, out, flags).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// Each point's step and value.
fn logged(folder: &Path, out: &str, key: &str) -> Vec<(u64, f64)> {
    let run = Runs::in_folder(folder.join("runs")).find(out).unwrap();
    let points = run.points().unwrap().map(Result::unwrap);
    points.filter(|point| &*point.key == key).map(|point| (point.step, point.value)).collect()
}

#[test]
fn it_learns_the_sequence_in_full_and_with_lora_in_both_types() {
    let folder = with_model(3000);
    for (out, flags) in [
        ("full", ""),
        ("half", "--dtype bf16"),
        ("lora", "--lora 8"),
        ("both", "--lora 8 --dtype bf16"),
    ] {
        let sample =
            finish(folder.path(), out, &format!("--steps 60 --lr 0.02 --sample-tokens 8 {flags}"));
        let ids: Vec<usize> = serde_json::from_str(&sample).unwrap();
        assert_eq!(ids.len(), 16 + 8);
        assert!(ids.windows(2).all(|pair| pair[1] == (pair[0] + 7) % IDS), "{out}: {sample}");

        let steps = logged(folder.path(), out, "train/loss").into_iter().map(|(step, _)| step);
        assert!(steps.eq(1..=60));
        let [(0, before), (60, after)] = logged(folder.path(), out, "val/loss")[..] else {
            panic!("{out} was not validated at its start and its end")
        };
        // With LoRA the output layer is frozen, which bounds how sure the model can get.
        assert!(before > 2.5 && after < 0.5, "{out}: {before} to {after}");
    }
}

#[test]
fn stopped_and_resumed_it_exports_the_same_weights() {
    let folder = with_model(3000);
    let exported = |out: &str| std::fs::read(folder.path().join(out).join("model.safetensors"));
    for (name, flags) in [("full", "--steps 1000"), ("lora", "--steps 1000 --lora 2")] {
        finish(folder.path(), name, flags);

        let stopped = format!("stopped-{name}");
        let mut child = command(folder.path(), &stopped, flags).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        lines.find(|line| line.contains("step 10 of")).unwrap();
        kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        lines.for_each(drop);
        assert!(child.wait().unwrap().success());
        assert_eq!(exported(&stopped).unwrap_err().kind(), std::io::ErrorKind::NotFound);

        finish(folder.path(), &stopped, flags);
        assert!(exported(&stopped).unwrap() == exported(name).unwrap());
        let losses = |out| logged(folder.path(), out, "train/loss");
        assert_eq!(losses(&stopped), losses(name));
    }
}

#[test]
fn two_ranks_train_as_one_with_twice_the_batch() {
    let folder = with_model(3000);
    let flags = "--steps 10 --lr 0.01 --lora 4";
    finish(folder.path(), "one", &format!("{flags} --batch-size 4"));

    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let ranks = ["0", "1"].map(|rank| {
        let mut command = command(folder.path(), "two", &format!("{flags} --batch-size 2"));
        command.envs([("RANK", rank), ("WORLD_SIZE", "2"), ("MASTER_ADDR", "127.0.0.1")]);
        command.env("TALLOW_MASTER_PORT", port.to_string()).spawn().unwrap()
    });
    for rank in ranks {
        let output = rank.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    let [one, two] = ["one", "two"].map(|out| logged(folder.path(), out, "val/loss"));
    assert!(one[0].1 - one[1].1 > 0.5 && (one[1].1 - two[1].1).abs() < 1e-4, "{one:?} {two:?}");
}

#[test]
fn a_few_rows_are_all_trained_on() {
    let folder = with_model(150);
    finish(folder.path(), "out", "");
    assert_eq!(logged(folder.path(), "out", "train/loss").len(), 2);
    assert_eq!(logged(folder.path(), "out", "val/loss"), []);
}

#[test]
fn a_setting_that_is_not_implemented_is_refused() {
    let folder = with_model(3000);
    for (changes, cause) in [
        (json!({"model_type": "gemma2"}), "model_type is \"gemma2\""),
        (json!({"hidden_act": "gelu"}), "hidden_act is \"gelu\""),
        (json!({"attention_dropout": 0.1}), "attention_dropout is 0.1"),
        (json!({"rope_scaling": {"type": "yarn"}}), "rope_type is \"yarn\""),
        (json!({"hidden_size": "wide"}), "hidden_size: invalid type"),
        (json!({"num_attention_heads": 0}), "no heads"),
    ] {
        write_config(folder.path(), changes);
        let error = error_of(folder.path(), "out", "");
        assert!(error.contains("model/config.json") && error.contains(cause), "{error}");
    }
    write_config(folder.path(), json!({"attention_bias": true}));
    assert!(error_of(folder.path(), "out", "").contains("q_proj.bias is missing"));
}

#[test]
fn it_never_writes_over_the_model() {
    let folder = with_model(3000);
    let error = error_of(folder.path(), "model", "");
    assert!(error.contains("config.json"), "{error}");
    assert_eq!(std::fs::read_dir(folder.path().join("model")).unwrap().count(), 2);
}
