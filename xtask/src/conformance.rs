//! Tests against the real peers. The tests themselves are in `xtask/conformance/`.

use std::path::Path;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::peers::{self, Environment};
use crate::{Task, build, cuda_stage, gpu_kit, wheel};

pub const PEERS: &[Task] = &[
    ("tensorflow", |sh| unittest(sh, &peers::TENSORFLOW, "test_tensorflow")),
    ("anndata", |sh| unittest(sh, &peers::TORCH, "test_anndata")),
    ("scanpy", |sh| {
        debug_build(sh, "")?;
        unittest(sh, &peers::SCANPY, "test_scanpy")
    }),
    ("opencv", |sh| unittest(sh, &peers::TORCH, "test_opencv")),
    ("pytorch", |sh| unittest(sh, &peers::TORCH, "test_pytorch")),
    ("operations", |sh| {
        debug_build(sh, "")?;
        unittest(sh, &peers::TORCH, "test_operations")
    }),
    ("transformers", |sh| {
        debug_build(sh, "")?;
        let modules = ["test_transformers_text", "test_transformers_training"];
        run_modules(sh, &peers::TRAINERS.python(sh)?, &modules)
    }),
    ("mlflow", |sh| {
        debug_build(sh, "")?;
        unittest(sh, &peers::MLFLOW, "test_mlflow")?;
        unittest(sh, &peers::MLFLOW, "test_mlflow_faults")
    }),
    ("tensorboard", |sh| {
        debug_build(sh, "")?;
        unittest(sh, &peers::TENSORBOARD, "test_tensorboard")
    }),
    ("s3", |sh| {
        debug_build(sh, "")?;
        unittest(sh, &peers::SEAWEEDFS, "test_s3")
    }),
    ("prometheus", |sh| {
        peers::require(sh, "prometheus", "prometheus")?;
        unittest(sh, &peers::LINT, "test_prometheus")?;
        unittest(sh, &peers::LINT, "test_alerts")
    }),
    ("mpi", |sh| {
        peers::require_mpi(sh)?;
        debug_build(sh, "tallow/mpi,tallow-examples/mpi")?;
        unittest(sh, &peers::TORCH, "test_mpi")
    }),
    ("cuda", cuda),
    ("nccl", nccl),
    ("gpu-kit", gpu_kit),
    ("chromium", |sh| {
        debug_build(sh, "")?;
        let _browser = sh.push_env("CHROMIUM", peers::require(sh, "chromium", "chromium")?);
        unittest(sh, &peers::BROWSER, "test_chromium")
    }),
    ("python", |sh| {
        let installed = wheel::install(sh, "dev")?;
        let _target = sh.push_env("TALLOW_WHEEL_TARGET", build::target_dir(sh));
        // The manual's guides also run the examples, and start these two servers.
        debug_build(sh, "")?;
        let _mlflow = sh.push_env("MLFLOW_PYTHON", peers::MLFLOW.python(sh)?);
        let _weed = sh.push_env("WEED", peers::SEAWEEDFS.install(sh)?.join("weed"));
        let modules = [
            "test_python_loaders",
            "test_python_files",
            "test_python_jobs",
            "test_python_mishaps",
            "test_python_slow_steps",
            "test_python_torch",
            "test_python_trainers",
            "test_python_package",
            "test_manual",
        ];
        run_modules(sh, &installed.python(), &modules)
    }),
    ("install", |sh| unittest(sh, &peers::LINT, "test_install")),
];

/// Beside the first check's build for the CPU.
fn cuda(sh: &Shell) -> Result<()> {
    let python = peers::TORCH.python(sh)?;
    let on_cpu = build::tallow(sh)?;
    let build = cuda_stage::build(sh)?;
    // That build has moved the examples aside, and the CPU's are compared with them.
    debug_build(sh, "")?;
    build.shell.set_var("TALLOW_CUDA", &build.programs);
    run_modules_with(&build.shell, &on_cpu, &python, &["test_cuda"])?;
    let python = peers::TRAINERS.python(sh)?;
    run_modules_with(&build.shell, &on_cpu, &python, &["test_cuda_finetune"])
}

fn nccl(sh: &Shell) -> Result<()> {
    on_emulator(&cuda_stage::build(sh)?, &peers::LINT, "test_nccl")
}

/// A kit of CI's own programs, in which the build for NCCL also stands in for the one without.
fn gpu_kit(sh: &Shell) -> Result<()> {
    let build = cuda_stage::build(sh)?;
    let programs = gpu_kit::Programs {
        tallow: build.programs.join("tallow"),
        tallow_with_nccl: build.programs.join("tallow"),
        operations_tests: build.integration_tests("tallow-ops")?,
    };
    let kit = sh.create_temp_dir()?;
    gpu_kit::write(sh, &programs, kit.path())?;
    build.shell.set_var("GPU_KIT", kit.path());
    on_emulator(&build, &peers::TORCH, "test_gpu_kit")
}

fn on_emulator(build: &cuda_stage::Build, environment: &Environment, module: &str) -> Result<()> {
    let sh = &build.shell;
    let python = environment.python(sh)?;
    let _folder = sh.push_dir("xtask/conformance");
    let tests = cmd!(sh, "{python} -m unittest --verbose {module}");
    Ok(tests
        .env("TALLOW", build.programs.join("tallow"))
        .env("TALLOW_DEBUG", &build.programs)
        .run()?)
}

/// With `--examples`, dependencies get the features that `cargo test` gives them, so that nothing
/// is compiled twice.
fn debug_build(sh: &Shell, features: &str) -> Result<()> {
    Ok(cmd!(sh, "cargo build --workspace --bins --examples --locked --features={features}")
        .run()?)
}

fn unittest(sh: &Shell, environment: &Environment, module: &str) -> Result<()> {
    run_modules(sh, &environment.python(sh)?, &[module])
}

fn run_modules(sh: &Shell, python: &Path, modules: &[&str]) -> Result<()> {
    run_modules_with(sh, &build::tallow(sh)?, python, modules)
}

fn run_modules_with(sh: &Shell, tallow: &Path, python: &Path, modules: &[&str]) -> Result<()> {
    let _debug = sh.push_env("TALLOW_DEBUG", build::target_dir(sh).join("debug"));
    let _peers = sh.push_env("PYTHONPATH", sh.current_dir().join("xtask/peers"));
    let _folder = sh.push_dir("xtask/conformance");
    Ok(cmd!(sh, "{python} -m unittest --verbose {modules...}").env("TALLOW", tallow).run()?)
}
