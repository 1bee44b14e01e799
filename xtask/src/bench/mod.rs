//! Tallow beside its peers, in one run, as ratios.

mod comparison;
mod delta;
mod log;
mod scenes;
mod smi;
mod tokens;

use std::path::PathBuf;

use anyhow::Result;
use xshell::Shell;

use self::comparison::Comparison;
use crate::build;

/// What every benchmark needs.
pub struct Bench<'a> {
    sh: &'a Shell,
    tallow: PathBuf,
    /// Workloads are made here once, and kept.
    data: PathBuf,
    /// Real photos to cut the scenes' frames from.
    photos: Option<PathBuf>,
}

type Benchmark = fn(&Bench<'_>) -> Result<Vec<Comparison>>;

const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("tokens", tokens::run),
    ("scenes", scenes::run),
    ("delta", delta::run),
    ("log", log::run),
    ("smi", smi::run),
];

pub fn run(sh: &Shell, arguments: &[String]) -> Result<()> {
    let (names, photos) = match arguments {
        [names @ .., flag, folder] if flag == "--photos" => {
            (names, Some(std::fs::canonicalize(folder)?))
        }
        names => (names, None),
    };
    let chosen = crate::chosen(BENCHMARKS, names)?;
    let bench = Bench {
        sh,
        tallow: build::tallow(sh)?,
        data: sh.current_dir().join("target/bench"),
        photos,
    };
    let mut comparisons = Vec::new();
    for (_, benchmark) in chosen {
        comparisons.extend(benchmark(&bench)?);
    }
    println!("{}", comparison::table(&comparisons));
    Ok(())
}

impl Bench<'_> {
    /// A workload's folder. `make` fills it under another name, so a half-made one is never used.
    fn workload(&self, name: &str, make: impl FnOnce(&PathBuf) -> Result<()>) -> Result<PathBuf> {
        let (folder, unfinished) = (self.data.join(name), self.data.join(format!("{name}.tmp")));
        if !folder.exists() {
            self.sh.remove_path(&unfinished)?;
            make(&self.sh.create_dir(&unfinished)?)?;
            std::fs::rename(unfinished, &folder)?;
        }
        Ok(folder)
    }
}
