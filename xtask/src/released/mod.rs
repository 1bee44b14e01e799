//! Compiles the released examples and README program against today's crates, once the changelog's
//! upgrade steps have been applied to them. `Cargo.toml` names the released commit.
//!
//! The command's flags, its JSON and the stored files are held by the tests that read
//! `fixtures/release-*`.

mod upgrade;

use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::{Shell, cmd};

use self::upgrade::{STEPS, Sources};
use crate::build;

/// The folders of today's workspace members, but for `examples`.
const LINKED: &[&str] = &["crates", "fuzz", "xtask"];

/// What the README's program takes for granted. The program itself goes in place of `PROGRAM`.
const README_FRAME: &str = "\
//! The README's program.

use candle_core::{Device, Tensor};
use tallow_go::{GoConfig, GoDataset};
use tallow_train::{FusedAdamW, Parameters, Schedule};

struct Model;

impl Model {
    fn loss(&self, inputs: &Tensor, labels: &Tensor) -> candle_core::Result<Tensor> {
        tallow_ops::cross_entropy(inputs, labels, None)
    }
}

fn main() -> anyhow::Result<()> {
let device = Device::Cpu;
let model = Model;
let mut optimizer = FusedAdamW::new(&Parameters::new(0), Schedule::constant(1e-3))?;
PROGRAM
Ok(())
}
";

pub fn run(sh: &Shell) -> Result<()> {
    let commit = released_commit(sh)?;
    let target = build::target_dir(sh);
    let workspace = target.join("released");
    let mut sources = released_sources(sh, &commit)?;
    upgrade::apply(STEPS, &mut sources)?;
    write_workspace(sh, &workspace, &sources, &commit)?;

    // `--workspace` gives every dependency the features that it has in the usual builds, so Cargo
    // reuses those. `--bin` keeps it to the released programs.
    let programs = sources.keys().filter_map(|path| program_name(path));
    let programs = programs.map(|name| format!("--bin={name}"));
    let manifest = workspace.join("Cargo.toml");
    cmd!(sh, "cargo check --quiet --manifest-path {manifest} --target-dir {target} --workspace {programs...}")
        .run()
        .with_context(|| {
            format!(
                "a program of {commit} no longer compiles; undo the change, or add its upgrade \
                 step to CHANGELOG.md and to xtask/src/released/upgrade.rs"
            )
        })
}

fn released_commit(sh: &Shell) -> Result<String> {
    let text = cmd!(sh, "cargo metadata --format-version 1 --no-deps").read()?;
    let metadata: Value = serde_json::from_str(&text)?;
    let commit = metadata["metadata"]["released"].as_str();
    Ok(commit.context("Cargo.toml names no release")?.to_owned())
}

/// The release's package of examples, with the README's program as one more.
fn released_sources(sh: &Shell, commit: &str) -> Result<Sources> {
    let paths = cmd!(sh, "git ls-tree -r --name-only {commit} examples/Cargo.toml examples/src")
        .read()
        .with_context(|| {
            format!("the released commit {commit} is not here; try `git fetch --unshallow`")
        })?;
    let mut sources = Sources::new();
    for path in paths.lines() {
        sources.insert(path.into(), cmd!(sh, "git show {commit}:{path}").read()?);
    }
    let readme = cmd!(sh, "git show {commit}:README.md").read()?;
    let program = rust_block(&readme).context("the released README has no Rust program")?;
    sources.insert("examples/src/bin/readme.rs".into(), README_FRAME.replace("PROGRAM", program));
    Ok(sources)
}

/// The code in the first block of Rust.
fn rust_block(markdown: &str) -> Option<&str> {
    let (_, from_fence) = markdown.split_once("```rust")?;
    let (_, from_code) = from_fence.split_once('\n')?;
    let (code, _) = from_code.split_once("```")?;
    Some(code)
}

/// The program that begins in this file, if one does.
fn program_name(path: &Path) -> Option<&str> {
    let path = path.to_str()?.strip_prefix("examples/src/bin/")?;
    let name = path.strip_suffix("/main.rs").or(path.strip_suffix(".rs"))?;
    if name.contains('/') { None } else { Some(name) }
}

/// Today's workspace, with the released examples in place of today's.
fn write_workspace(sh: &Shell, workspace: &Path, sources: &Sources, commit: &str) -> Result<()> {
    sh.remove_path(workspace)?;
    sh.create_dir(workspace)?;
    for folder in LINKED {
        symlink(sh.current_dir().join(folder), workspace.join(folder))?;
    }
    sh.copy_file("Cargo.toml", workspace)?;
    sh.copy_file("Cargo.lock", workspace)?;
    for (path, text) in sources {
        sh.write_file(workspace.join(path), text)?;
    }
    // The examples get a version of their own, or Cargo would take their builds for today's.
    let manifest = workspace.join("examples/Cargo.toml");
    let version = format!("version = \"0.0.0+{commit}\"");
    let text = sh.read_file(&manifest)?.replace("version.workspace = true", &version);
    Ok(sh.write_file(manifest, text)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_a_file_or_a_folder_with_a_main() {
        let name = |path| program_name(Path::new(path));
        assert_eq!(name("examples/src/bin/mix.rs"), Some("mix"));
        assert_eq!(name("examples/src/bin/go_gpt/main.rs"), Some("go_gpt"));
        assert_eq!(name("examples/src/bin/go_gpt/model.rs"), None);
    }
}
