//! Tallow beside its peers, in one run, as ratios.

mod busy;
mod cells;
mod comparison;
mod delta;
mod files;
mod finetune;
mod finished;
mod flat;
mod gpt;
mod large;
mod log;
mod page;
mod python;
mod remote;
mod scaling;
mod scenes;
mod smi;
mod sweep;
mod text;
mod tokens;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use xshell::{Cmd, Shell, cmd};

use self::Benchmark::{Ratios, Table};
use self::comparison::Comparison;
use self::finished::Outcome;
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

enum Benchmark {
    Ratios(fn(&Bench<'_>) -> Result<Vec<Comparison>>),
    /// Markdown of its own.
    Table(fn(&Bench<'_>) -> Result<String>),
}

const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("gpt", Ratios(gpt::run)),
    ("finetune", Ratios(finetune::run)),
    ("busy", Ratios(busy::run)),
    ("flat", Ratios(flat::run)),
    ("tokens", Ratios(tokens::run)),
    ("text", Ratios(text::run)),
    ("remote", Ratios(remote::run)),
    ("scenes", Ratios(scenes::run)),
    ("cells", Ratios(cells::run)),
    ("large", Ratios(large::run)),
    ("python", Ratios(python::run)),
    ("delta", Ratios(delta::run)),
    ("log", Ratios(log::run)),
    ("smi", Ratios(smi::run)),
    ("files", Ratios(files::run)),
    ("cold", Ratios(files::cold)),
    ("sweep", Table(sweep::run)),
    ("threads", Table(scaling::threads)),
    ("growth", Table(scaling::growth)),
];

/// With no argument, it also rewrites the results in the docs.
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
        tallow: build::release(sh)?,
        data: sh.current_dir().join("target/bench"),
        photos,
    };
    let is_whole = arguments.is_empty();
    let mut comparisons = Vec::new();
    let mut tables = Vec::new();
    for (name, benchmark) in chosen {
        eprintln!("== {name}");
        let run = || match benchmark {
            Ratios(run) => run(&bench).map(Outcome::Comparisons),
            Table(run) => run(&bench).map(Outcome::Markdown),
        };
        let outcome = if is_whole { finished::kept_or_run(&bench, name, run)? } else { run()? };
        match outcome {
            Outcome::Comparisons(rows) => comparisons.extend(rows),
            Outcome::Markdown(table) => tables.push(table),
        }
    }
    if !comparisons.is_empty() {
        tables.insert(0, comparison::table(&comparisons));
    }
    println!("{}", tables.join("\n"));
    if is_whole {
        page::write(sh, &tables.join("\n"), &comparisons)?;
        finished::forget(&bench)?;
    }
    Ok(())
}

impl<'a> Bench<'a> {
    /// A workload's folder. `make` fills it under another name, so a half-made one is never used.
    fn workload(&self, name: &str, make: impl FnOnce(&PathBuf) -> Result<()>) -> Result<PathBuf> {
        let folder = self.data.join(name);
        let unfinished = self.data.join(format!("{name}.tmp"));
        if !folder.exists() {
            self.sh.remove_path(&unfinished)?;
            make(&self.sh.create_dir(&unfinished)?)?;
            std::fs::rename(unfinished, &folder)?;
        }
        Ok(folder)
    }

    /// Adds `seconds`, `peak_rss_mb` and `disk_bytes` to a command's figures. The files under `cold` are first
    /// dropped from the page cache.
    fn timed(&self, cold: Option<&Path>, command: Cmd<'_>) -> Cmd<'a> {
        let command = Command::from(command);
        let cold = cold.into_iter().flat_map(|folder| ["--cold".as_ref(), folder]);
        cmd!(self.sh, "python3 xtask/peers/timed.py {cold...}")
            .arg(command.get_program())
            .args(command.get_args())
    }
}
