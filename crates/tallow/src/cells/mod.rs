//! `tallow cells`.

mod batches;
mod flags;
mod info;
mod prepare;

use anyhow::Result;
use clap::Subcommand;

use crate::output::Output;

#[derive(Subcommand)]
pub enum Command {
    Info(info::Arguments),
    Batches(Box<batches::Arguments>),
    Prepare(prepare::Arguments),
}

impl Command {
    pub fn run(self, output: &mut Output) -> Result<()> {
        match self {
            Self::Info(arguments) => arguments.run(output),
            Self::Batches(arguments) => arguments.run(output),
            Self::Prepare(arguments) => arguments.run(output),
        }
    }
}
