//! Ranks that train on GPUs, each a process with torchrun's variables. They need the emulator's
//! settings, so on a card these tests pass over themselves.

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use candle_core::{DType, Module, Tensor};
use tallow_ops::Linear;
use tallow_train::{Checkpoint, Checkpoints, FusedAdamW, Group, Parameters, Schedule};

use crate::{assert_close, numbers, weights};

const STEPS: u64 = 4;
/// In a step, over all ranks.
const ROWS: usize = 6;

/// What each process runs, in a folder of its job. It does nothing unless it is started as a rank.
#[test]
#[ignore = "the other tests start it"]
fn one_rank() -> anyhow::Result<()> {
    if std::env::var_os("RANK").is_none() {
        return Ok(());
    }
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("warn"));
    let group = Group::join()?;
    let device = group.device()?;
    let parameters = Parameters::new(0);
    let model = Linear::new(3, 2, parameters.builder(DType::F32, &device))?;
    let mut optimizer = FusedAdamW::new(&parameters, Schedule::constant(0.1))?.with_eps(1.0);
    let mut checkpoints = Checkpoints::new("checkpoints", STEPS as usize, &group);

    let rows = ROWS / group.shard().world_size();
    let all = (0..3 * ROWS).map(|at| (at as f32).sin());
    let all = Tensor::from_iter(all, &device)?.reshape((ROWS, 3))?;
    let inputs = all.narrow(0, group.shard().rank() * rows, rows)?;
    let saves_every_step = std::env::var_os("SAVES_EVERY_STEP").is_some();
    for step in 1..=STEPS {
        let mut gradients = model.forward(&inputs)?.sqr()?.mean_all()?.backward()?;
        group.average_gradients(&parameters, &mut gradients, rows as f64)?;
        optimizer.step(&gradients)?;
        if saves_every_step {
            eprintln!("weights after step {step}: {:?}", weights(&parameters));
            let checkpoint = Checkpoint::new(step, crate::checkpoints::cursor(), None, ());
            checkpoints.save_with(&parameters, &[&optimizer], &checkpoint)?;
        }
    }
    let ranks = group.sum(&Tensor::new(&[1f64], &device)?)?;
    eprintln!("{:?} on {:?}", numbers(&ranks), device.location());
    eprintln!("last weights: {:?}", weights(&parameters));
    drop(checkpoints);
    group.finish();
    Ok(())
}

struct Ended {
    has_succeeded: bool,
    stderr: String,
}

impl Ended {
    fn last_weights(&self) -> Vec<f64> {
        assert!(self.has_succeeded, "{}", self.stderr);
        let line = self.stderr.lines().find_map(|line| line.strip_prefix("last weights: "));
        serde_json::from_str(line.unwrap()).unwrap()
    }
}

fn is_emulated() -> bool {
    let gpu = tallow_cuda::gpu(&tallow_cuda::open(0).unwrap()).unwrap();
    gpu.unwrap().is_emulated()
}

/// With two GPUs, unless the variables say otherwise. `{}` in a value is the rank.
fn run<const RANKS: usize>(folder: &Path, variables: &[(&str, &str)]) -> [Ended; RANKS] {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let start = |rank: usize| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "group::gpus::one_rank", "--ignored", "--nocapture"]);
        command.env("RANK", rank.to_string()).env("LOCAL_RANK", rank.to_string());
        command.env("WORLD_SIZE", RANKS.to_string()).env("MASTER_ADDR", "127.0.0.1");
        command.env("TALLOW_MASTER_PORT", port.to_string()).env("TALLOW_EMULATOR_DEVICES", "2");
        for (name, value) in variables {
            command.env(name, value.replace("{}", &rank.to_string()));
        }
        command.current_dir(folder).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let ranks: [Child; RANKS] = std::array::from_fn(start);
    ranks.map(|rank| {
        let output = rank.wait_with_output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        Ended { has_succeeded: output.status.success(), stderr }
    })
}

#[test]
fn no_gpu_is_an_error_that_says_what_to_do() {
    if !is_emulated() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let [alone] = run(folder.path(), &[("TALLOW_EMULATOR_DEVICES", "0")]);
    let error = "the driver finds no GPU; see what `nvidia-smi` and CUDA_VISIBLE_DEVICES say";
    assert!(!alone.has_succeeded && alone.stderr.contains(error), "{}", alone.stderr);
}

#[test]
fn two_ranks_end_with_the_weights_of_one_and_say_where_they_sum_in_host_memory() {
    if !is_emulated() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let [alone] = run(folder.path(), &[]);
    let [first, second] = run(folder.path(), &[]);
    assert_eq!(first.last_weights(), second.last_weights());
    assert_close(&first.last_weights(), &alone.last_weights(), 1e-6);
    assert!(alone.stderr.contains("[1.0] on Cuda { gpu_id: 0 }"), "{}", alone.stderr);
    assert!(second.stderr.contains("[2.0] on Cuda { gpu_id: 1 }"), "{}", second.stderr);

    let everything = [alone.stderr, first.stderr, second.stderr].concat();
    let warnings = usize::from(!cfg!(feature = "nccl"));
    assert_eq!(everything.matches("host memory").count(), warnings, "{everything}");
    assert_eq!(everything.matches("turn on the feature `nccl`").count(), warnings);
}

#[test]
#[cfg(feature = "nccl")]
fn ranks_that_share_a_gpu_say_once_that_they_sum_in_host_memory() {
    if !is_emulated() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = run(folder.path(), &[("TALLOW_EMULATOR_DEVICES", "1")]);
    assert_eq!(first.last_weights(), second.last_weights());
    assert_eq!((first.stderr + &second.stderr).matches("ranks share a GPU").count(), 1);
}

#[test]
#[cfg(feature = "nccl")]
fn a_step_on_two_ranks_does_not_wait_for_the_device() {
    if !is_emulated() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let ranks: [Ended; 2] = run(folder.path(), &[("TALLOW_EMULATOR_COUNT", "step-{}.json")]);
    for (rank, ended) in ranks.iter().enumerate() {
        assert!(ended.has_succeeded, "{}", ended.stderr);
        let step = std::fs::read(folder.path().join(format!("step-{rank}.json"))).unwrap();
        let step: serde_json::Value = serde_json::from_slice(&step).unwrap();
        assert!(step["waits"] == 0 && step["launches"] != 0, "{step}");
    }
}

#[test]
#[cfg(feature = "nccl")]
fn a_sum_that_never_ends_names_the_rank_gives_nan_and_is_not_saved() {
    if !is_emulated() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let stall = [
        ("TALLOW_EMULATOR_NCCL_STALL", "1"),
        ("TALLOW_SUM_SECONDS", "3"),
        ("SAVES_EVERY_STEP", ""),
    ];
    let ranks: [Ended; 2] = run(folder.path(), &stall);
    for (rank, Ended { has_succeeded, stderr }) in ranks.iter().enumerate() {
        let error = format!("Error: rank {rank}: NCCL's sum 2 did not end within 3 s");
        assert!(!has_succeeded && stderr.contains(&error), "{stderr}");
        assert!(stderr.contains("weights after step 2: [NaN, NaN, NaN,"), "{stderr}");
    }
    let saved = tallow_train::Saved::all(folder.path().join("checkpoints")).unwrap();
    assert_eq!(Vec::from_iter(saved.iter().map(|saved| saved.step)), [1]);
}
