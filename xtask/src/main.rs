//! Developer tasks. Each picks features and runs tools; none holds product logic.

mod bench;
mod build;
mod check;
mod ci;
mod conformance;
mod cuda;
mod cuda_stage;
mod emulate;
mod fuzz;
mod gpu_kit;
mod peers;
mod quick_nvcc;
mod released;
mod wheel;

use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, bail};
use xshell::Shell;

const HELP: &str = "\
cargo xtask check [ARGUMENT…]    build tallow, with CUDA where it can run, and run `tallow check`
cargo xtask check --device cuda --emulate [ARGUMENT…]
                                 the same on the emulator, with no GPU
cargo xtask emulate [--count] -- ARGUMENT…
                                 run `tallow` on the emulator; or count what a training step asks of it
cargo xtask emulate --env        print the variables that put any cargo command on the emulator
cargo xtask ci [STAGE…]          format, lints, dependencies, tests, docs, the released programs, the check, CUDA
cargo xtask conformance [NAME…]  test against the real peers
cargo xtask bench [NAME…]        measure beside the peers; a last `--photos DIR` gives real ones
cargo xtask cuda                 compile and lint the build for CUDA and NCCL, with no GPU
cargo xtask gpu-kit              write target/gpu-kit/, which checks and times a GPU with no Rust
cargo xtask advisories           look the dependencies up in RustSec's database
cargo xtask aarch64              lint everything for aarch64
cargo xtask metal                lint the build for Apple's GPUs, with no Mac
cargo xtask fuzz [NAME…]         fuzz the readers; a last `--seconds N` is for each
cargo xtask valgrind             run the vector kernels' tests under valgrind";

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let sh = Shell::new()?;
    if quick_nvcc::is_called() {
        quick_nvcc::run(&sh, &arguments)?;
        return Ok(ExitCode::SUCCESS);
    }
    // `cargo run` sets this afresh, so a moved checkout works without a rebuild.
    let xtask = std::env::var("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    sh.change_dir(Path::new(&xtask).parent().unwrap_or(Path::new(".")));
    forget_own_package();
    match arguments.split_first().map(|(task, rest)| (task.as_str(), rest)) {
        Some(("check", rest)) => return check::run(&sh, rest),
        Some(("emulate", rest)) => return emulate::run(&sh, rest),
        Some(("ci", rest)) => run_named(&sh, ci::STAGES, rest)?,
        Some(("conformance", rest)) => run_named(&sh, conformance::PEERS, rest)?,
        Some(("bench", rest)) => bench::run(&sh, rest)?,
        Some(("cuda", [])) => cuda::run(&sh)?,
        Some(("gpu-kit", [])) => gpu_kit::run(&sh)?,
        Some(("fuzz", rest)) => fuzz::run(&sh, rest)?,
        Some(("valgrind", [])) => fuzz::valgrind(&sh)?,
        Some(("advisories", [])) => ci::advisories(&sh)?,
        Some(("aarch64", [])) => ci::aarch64(&sh)?,
        Some(("metal", [])) => ci::metal(&sh)?,
        None | Some(("help" | "--help" | "-h", _)) => println!("{HELP}"),
        _ => {
            eprintln!("{HELP}");
            return Ok(ExitCode::from(2));
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// `cargo run` describes this package in variables that ring's build script watches. Handed on, they
/// would have ring and all that uses it compiled again after each build by hand, and before the next.
#[allow(unsafe_code, reason = "a shell can set a variable, but not remove one")]
fn forget_own_package() {
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            // SAFETY: there is no other thread yet.
            unsafe { std::env::remove_var(&name) };
        }
    }
}

type Task = (&'static str, fn(&Shell) -> Result<()>);

fn run_named(sh: &Shell, tasks: &[Task], names: &[String]) -> Result<()> {
    for (name, task) in chosen(tasks, names)? {
        eprintln!("== {name}");
        let start = Instant::now();
        task(sh)?;
        eprintln!("== {name} passed in {} s", start.elapsed().as_secs());
    }
    Ok(())
}

/// The entries that are named, or all if none is.
fn chosen<'a, T>(all: &'a [(&str, T)], names: &[String]) -> Result<Vec<&'a (&'a str, T)>> {
    let known: Vec<_> = all.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = names.iter().find(|name| !known.contains(&name.as_str())) {
        bail!("{unknown} is none of {}", known.join(", "));
    }
    Ok(all.iter().filter(|(name, _)| names.is_empty() || names.iter().any(|n| n == name)).collect())
}
