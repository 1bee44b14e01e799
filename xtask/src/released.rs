//! Holds the libraries to the released commit, which `Cargo.toml` names.
//!
//! The command's flags, its JSON and the stored files are held by the tests that read
//! `fixtures/release-*`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::{build, peers};

/// The release's own programs, which between them call nearly all of the API. Compiling them finds
/// the changed types of arguments and fields that cargo-semver-checks does not look at.
const PROGRAMS: &[&str] = &["crates/tallow", "examples", "fuzz"];

const RUSTDOC_JSON: &str = "-Zunstable-options --output-format=json --document-private-items \
    --document-hidden-items --cap-lints=allow";

pub fn run(sh: &Shell) -> Result<()> {
    let checker = peers::semver_checks(sh)?;
    let today = metadata(sh)?;
    let commit = today["metadata"]["released"].as_str().context("Cargo.toml names no release")?;
    let folder = build::target_dir(sh).join("released");
    let source = folder.join("source");
    // rustdoc's JSON is unstable, and turning it on in the usual target folder would rebuild that.
    let _unstable = sh.push_env("RUSTC_BOOTSTRAP", "1");
    let _target = sh.push_env("CARGO_TARGET_DIR", folder.join("target"));

    check_out(sh, commit, &source)?;
    let released = {
        let _inside = sh.push_dir(&source);
        metadata(sh)?
    };
    check_features(&released, &today)?;
    let then = describe(sh, &source, &released, &folder.join("then"))?;
    let now = describe(sh, &sh.current_dir(), &released, &folder.join("now"))?;
    let mut broken = Vec::new();
    for (then, now) in then.iter().zip(&now) {
        let check = cmd!(
            sh,
            "{checker} semver-checks --release-type minor --baseline-rustdoc {then} --current-rustdoc {now}"
        );
        broken.extend(check.run().is_err().then(|| now.file_stem().unwrap_or_default()));
    }
    ensure!(broken.is_empty(), "{broken:?} would break programs written against {commit}");
    compile_programs(sh, &source)
}

fn metadata(sh: &Shell) -> Result<Value> {
    let text = cmd!(sh, "cargo metadata --format-version 1 --no-deps").read()?;
    Ok(serde_json::from_str(&text)?)
}

/// The copy gets a version of its own, or Cargo would take its builds for today's.
fn check_out(sh: &Shell, commit: &str, source: &Path) -> Result<()> {
    sh.remove_path(source)?;
    sh.create_dir(source)?;
    let archive = source.with_extension("tar");
    cmd!(sh, "git archive --output {archive} {commit}").run().with_context(|| {
        format!("the released commit {commit} is not here; try `git fetch --unshallow`")
    })?;
    cmd!(sh, "tar -xf {archive} -C {source}").run()?;
    edit_manifest(sh, source, |line| match line.strip_prefix("version = ") {
        Some(version) => format!("version = {}+{commit}\"", version.trim_end_matches('"')),
        None => line.into(),
    })
}

fn edit_manifest(sh: &Shell, source: &Path, edit: impl Fn(&str) -> String) -> Result<()> {
    let path = source.join("Cargo.toml");
    let lines: Vec<_> = sh.read_file(&path)?.lines().map(edit).collect();
    Ok(sh.write_file(path, lines.join("\n"))?)
}

fn published(metadata: &Value) -> impl Iterator<Item = &Value> {
    let packages = metadata["packages"].as_array().into_iter().flatten();
    packages.filter(|package| package["publish"].is_null())
}

fn name(package: &Value) -> &str {
    package["name"].as_str().unwrap_or_default()
}

fn features(package: &Value) -> impl Iterator<Item = (&String, &Value)> {
    package["features"].as_object().into_iter().flatten()
}

/// Every feature is still there, and still turns on the features of its own crate that it did.
fn check_features(released: &Value, today: &Value) -> Result<()> {
    for then in published(released) {
        let package = name(then);
        let now = published(today).find(|now| name(now) == package);
        let now = &now.with_context(|| format!("the crate {package} is gone"))?["features"];
        for (feature, enabled) in features(then) {
            let still = now[feature].as_array();
            let still = still.with_context(|| format!("{package} has lost `{feature}`"))?;
            for other in enabled.as_array().into_iter().flatten() {
                let is_own = other.as_str().is_some_and(|other| !other.contains([':', '/']));
                let is_kept = !is_own || still.contains(other);
                ensure!(is_kept, "`{feature}` of {package} no longer turns on {other}");
            }
        }
    }
    Ok(())
}

/// rustdoc's JSON for each released library, with the released features that need nothing installed.
fn describe(sh: &Shell, workspace: &Path, released: &Value, out: &Path) -> Result<Vec<PathBuf>> {
    let libraries: Vec<_> = published(released).filter(|&p| name(p) != "tallow").collect();
    let mut flags = Vec::new();
    for library in &libraries {
        flags.push(format!("--package={}", name(library)));
        let usable = features(library).filter(|(name, _)| !["cuda", "mpi"].contains(&&name[..]));
        flags.extend(usable.map(|(feature, _)| format!("--features={}/{feature}", name(library))));
    }
    let documents = build::target_dir(sh).join("doc");
    sh.remove_path(&documents)?;
    let _inside = sh.push_dir(workspace);
    cmd!(sh, "cargo doc --quiet --no-deps --lib {flags...}")
        .env("RUSTDOCFLAGS", RUSTDOC_JSON)
        .quiet()
        .run()?;

    sh.create_dir(out)?;
    let keep = |library: &&Value| {
        let file = name(library).replace('-', "_") + ".json";
        sh.copy_file(documents.join(&file), out.join(&file))?;
        Ok(out.join(file))
    };
    libraries.iter().map(keep).collect()
}

fn compile_programs(sh: &Shell, source: &Path) -> Result<()> {
    let todays_crates = format!("path = \"{}/crates/", sh.current_dir().display());
    edit_manifest(sh, source, |line| match line.starts_with("members = ") {
        true => format!("members = {PROGRAMS:?}"),
        false => line.replace("path = \"crates/", &todays_crates),
    })?;
    sh.copy_file("Cargo.lock", source)?;
    let _inside = sh.push_dir(source);
    Ok(cmd!(sh, "cargo check --quiet --workspace").run()?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_lost_feature_fails_and_a_new_one_does_not() {
        let with = |features| json!({"packages": [{"name": "a", "features": features}]});
        let released = with(json!({"default": ["x"], "x": ["dep:y"]}));
        let outcome = |features| check_features(&released, &with(features));
        outcome(json!({"default": ["x", "new"], "x": [], "new": []})).unwrap();
        assert!(outcome(json!({"default": ["x"]})).is_err());
        assert!(outcome(json!({"default": [], "x": []})).is_err());
    }
}
