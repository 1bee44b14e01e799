//! The `tallow` command: it parses, calls a library, and prints.

mod batches;
mod bench;
mod cells;
mod chart;
mod check;
mod config_file;
mod delta;
mod go;
mod output;
mod records;
mod runs;
mod scenes;
mod stderr;
mod table;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::output::Output;

/// Data loaders, metrics and telemetry for models trained with candle.
#[derive(Parser)]
#[command(version, after_help = "Example:\n  tallow check")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print JSON Lines instead of a table
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    Check(check::Arguments),
    /// Inspect, verify and convert TFRecord files
    #[command(
        subcommand,
        after_help = "Example:\n  tallow records verify data/go/train/*.tfrecord"
    )]
    Records(records::Command),
    /// Go games and token shards
    #[command(subcommand, after_help = "Example:\n  tallow go pack games/ --out data/go")]
    Go(go::Command),
    /// Posed photos for multi-view models
    #[command(subcommand, after_help = "Example:\n  tallow scenes info data/scenes")]
    Scenes(scenes::Command),
    /// Perturbation screens in AnnData files
    #[command(subcommand, after_help = "Example:\n  tallow cells info screen.h5ad")]
    Cells(cells::Command),
    /// Caches of sparse attention, and statistics of its changes
    #[command(
        subcommand,
        after_help = "Example:\n  tallow delta import attention/ --out attention.delta"
    )]
    Delta(delta::Command),
    Runs(runs::Arguments),
    /// Measure Tallow's speed on your data
    #[command(subcommand, after_help = "Example:\n  tallow bench tokens data/go")]
    Bench(bench::Command),
}

fn main() -> ExitCode {
    let Arguments { command, json } = Arguments::parse();
    stderr::show_warnings();
    let mut output = Output::new(json);
    let outcome = command.run(&mut output);
    let printed = output.finish();
    match outcome.and(printed) {
        Err(error) if !output::is_closed_pipe(&error) => {
            stderr::line("error", format_args!("{error:#}"));
            ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
        }
        _ => ExitCode::SUCCESS,
    }
}

impl Command {
    fn run(self, output: &mut Output) -> Result<()> {
        match self {
            Self::Check(arguments) => arguments.run(output),
            Self::Records(command) => command.run(output),
            Self::Go(command) => command.run(output),
            Self::Scenes(command) => command.run(output),
            Self::Cells(command) => command.run(output),
            Self::Delta(command) => command.run(output),
            Self::Runs(arguments) => arguments.run(output),
            Self::Bench(command) => command.run(output),
        }
    }
}

/// Wrong usage that clap cannot see, such as two flags that disagree.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_command_has_an_example_that_parses() {
        Arguments::command().debug_assert();
        let mut commands = vec![Arguments::command()];
        while let Some(command) = commands.pop() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let examples: Vec<_> =
                help.lines().filter(|line| line.starts_with("  tallow ")).collect();
            assert!(!examples.is_empty(), "{} has no example", command.get_name());
            for example in examples {
                let words = example.split_whitespace().take_while(|&word| word != ">");
                assert!(Arguments::try_parse_from(words).is_ok(), "{example}");
            }
            commands.extend(command.get_subcommands().cloned());
        }
    }
}
