//! `tallow runs`.

mod compare;
mod comparison;
mod describe;
mod export;
mod follow;
mod groups;
mod list;
mod names;
mod page;
mod page_images;
mod plot;
mod show;
mod sync;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use tallow_runs::Runs;

use crate::output::Output;

/// List, show, compare, export and sync the journals of runs
#[derive(Args)]
#[command(after_help = "Example:\n  tallow runs list")]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The folder of runs [default: $TALLOW_RUNS, else tallow-runs]
    #[arg(long, global = true, value_name = "DIR")]
    dir: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    List(list::Arguments),
    Show(show::Arguments),
    Compare(compare::Arguments),
    Export(export::Arguments),
    Sync(sync::Arguments),
}

impl Arguments {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let folder = self.dir.map_or_else(Runs::default, Runs::in_folder);
        match self.command {
            Command::List(arguments) => arguments.run(&folder, output),
            Command::Show(arguments) => arguments.run(&folder, output),
            Command::Compare(arguments) => arguments.run(&folder, output),
            Command::Export(arguments) => arguments.run(&folder, output),
            Command::Sync(arguments) => arguments.run(&folder, output),
        }
    }
}
