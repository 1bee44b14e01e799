//! The main job.

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use xshell::{Shell, cmd};

use crate::cuda::{self, Toolkit};
use crate::{build, emulate};

pub fn run(sh: &Shell, arguments: &[String]) -> Result<ExitCode> {
    let is_emulated = arguments.iter().any(|argument| argument == "--emulate");
    let mut arguments = arguments.to_vec();
    arguments.retain(|argument| argument != "--emulate");
    let device = flag(&arguments, "--device").unwrap_or("auto");
    let feature = if is_emulated { enter_emulator(sh, device)? } else { enter_gpu(sh, device)? };

    let mut features = vec![feature];
    if flag(&arguments, "--cells").is_some() || flag(&arguments, "--scenes").is_some() {
        features.push("codecs");
    }
    if arguments.iter().any(|argument| argument.contains("://")) {
        features.push("remote");
    }
    let tallow = build::tallow_with(sh, &features)?;

    let mut check = cmd!(sh, "{tallow} check").args(&arguments);
    if flag(&arguments, "--out").is_none() {
        check = check.arg("--out").arg(build::target_dir(sh).join("check"));
    }
    build::run_for_caller(check)
}

/// Gives the feature to build with.
fn enter_emulator(sh: &Shell, device: &str) -> Result<&'static str> {
    ensure!(device.starts_with("cuda"), "--emulate goes with --device cuda");
    Toolkit::install(sh)?.enter(sh)?;
    emulate::enter(sh)?;
    Ok("cuda")
}

/// Enters the toolkit if CUDA can run here, and gives the feature to build with.
fn enter_gpu(sh: &Shell, device: &str) -> Result<&'static str> {
    let usable = match (Toolkit::find(sh), cuda::gpu(sh)) {
        _ if device == "cpu" => Err("--device cpu was given"),
        (Some(toolkit), Some(gpu)) => Ok((toolkit, gpu)),
        (Some(_), None) => Err("nvidia-smi lists no GPU"),
        (None, Some(_)) => {
            Err("there is a GPU but no CUDA toolkit (no nvcc on PATH or in CUDA_HOME)")
        }
        (None, None) => Err("there is neither a GPU nor a CUDA toolkit"),
    };
    match usable {
        Ok((toolkit, gpu)) => {
            eprintln!("building with CUDA: found {gpu} and {}", toolkit.prefix.display());
            toolkit.enter(sh)?;
            Ok("cuda")
        }
        Err(reason) if device.starts_with("cuda") => {
            bail!("--device {device}, but {reason}; --emulate runs it with no GPU")
        }
        Err(reason) => {
            eprintln!("building without CUDA: {reason}");
            Ok("check")
        }
    }
}

fn flag<'a>(arguments: &'a [String], name: &str) -> Option<&'a str> {
    let spaced = arguments.windows(2).find(|pair| pair[0] == name).map(|pair| pair[1].as_str());
    spaced.or_else(|| {
        arguments.iter().find_map(|argument| argument.strip_prefix(name)?.strip_prefix('='))
    })
}
