//! The main job.

use std::process::{Command, ExitCode};

use anyhow::{Result, bail};
use xshell::{Shell, cmd};

use crate::build;
use crate::cuda::{self, Toolkit};

pub fn run(sh: &Shell, arguments: &[String]) -> Result<ExitCode> {
    let device = flag(arguments, "--device").unwrap_or("auto");
    let reports = build::target_dir(sh).join("check");
    let out =
        if flag(arguments, "--out").is_none() { vec!["--out".into(), reports] } else { Vec::new() };
    let usable = match (Toolkit::find(sh), cuda::gpu(sh)) {
        _ if device == "cpu" => Err("--device cpu was given"),
        (Some(toolkit), Some(gpu)) => Ok((toolkit, gpu)),
        (Some(_), None) => Err("nvidia-smi lists no GPU"),
        (None, Some(_)) => {
            Err("there is a GPU but no CUDA toolkit (no nvcc on PATH or in CUDA_HOME)")
        }
        (None, None) => Err("there is neither a GPU nor a CUDA toolkit"),
    };
    let mut features = match usable {
        Ok((toolkit, gpu)) => {
            eprintln!("building with CUDA: found {gpu} and {}", toolkit.prefix.display());
            toolkit.enter(sh)?;
            vec!["cuda"]
        }
        Err(reason) if device.starts_with("cuda") => bail!("--device {device}, but {reason}"),
        Err(reason) => {
            eprintln!("building without CUDA: {reason}");
            vec!["check"]
        }
    };
    features.extend(flag(arguments, "--cells").or(flag(arguments, "--scenes")).map(|_| "codecs"));
    features.extend(arguments.iter().any(|argument| argument.contains("://")).then_some("remote"));
    let tallow = build::tallow_with(sh, &features)?;
    // Relative paths are the caller's, and so is the exit status.
    let status = Command::from(cmd!(sh, "{tallow} check {arguments...} {out...}"))
        .current_dir(std::env::current_dir()?)
        .status()?;
    Ok(ExitCode::from(status.code().map_or(1, |code| code as u8)))
}

fn flag<'a>(arguments: &'a [String], name: &str) -> Option<&'a str> {
    let spaced = arguments.windows(2).find(|pair| pair[0] == name).map(|pair| pair[1].as_str());
    spaced.or_else(|| {
        arguments.iter().find_map(|argument| argument.strip_prefix(name)?.strip_prefix('='))
    })
}
