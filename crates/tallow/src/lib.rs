//! The `tallow` command: it parses, calls a library, and prints.
//!
//! It is a library only so that the Python package can bundle it. Use the other crates from Rust.

#[cfg(feature = "data")]
mod batches;
#[cfg(feature = "data")]
mod bench;
#[cfg(feature = "data")]
mod cells;
#[cfg(feature = "data")]
mod chart;
#[cfg(feature = "check")]
mod check;
#[cfg(feature = "data")]
mod config_file;
#[cfg(any(feature = "data", feature = "smi"))]
mod csv;
#[cfg(feature = "data")]
mod delta;
#[cfg(feature = "data")]
mod go;
#[cfg(feature = "data")]
mod interrupt;
#[cfg(feature = "data")]
mod list_files;
mod output;
#[cfg(feature = "data")]
mod records;
#[cfg(feature = "data")]
mod runs;
#[cfg(feature = "data")]
mod scenes;
#[cfg(feature = "smi")]
mod smi;
mod stderr;
mod table;
#[cfg(feature = "data")]
mod token_convert;
#[cfg(feature = "data")]
mod token_rows;
#[cfg(feature = "data")]
mod tokens;
mod usage;

use std::ffi::OsString;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

#[cfg(feature = "data")]
#[doc(hidden)]
pub use crate::config_file::ConfigFile;
use crate::output::Output;
#[cfg(feature = "data")]
#[doc(hidden)]
pub use crate::stderr::progress;
#[doc(hidden)]
pub use crate::stderr::{Warnings, show_warnings};
use crate::usage::Usage;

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
    #[cfg(feature = "check")]
    Check(check::Arguments),
    /// Inspect, verify and convert TFRecord files
    #[command(
        subcommand,
        after_help = "Example:\n  tallow records verify data/go/train/*.tfrecord"
    )]
    #[cfg(feature = "data")]
    Records(records::Command),
    /// Token files of nanoGPT, llm.c, Megatron, datatrove, NumPy and Hugging Face
    #[command(subcommand, after_help = "Example:\n  tallow tokens info data/train.bin --dtype u16")]
    #[cfg(feature = "data")]
    Tokens(tokens::Command),
    /// Go games and token shards
    #[command(subcommand, after_help = "Example:\n  tallow go pack games/ --out data/go")]
    #[cfg(feature = "data")]
    Go(go::Command),
    /// Posed photos for multi-view models
    #[command(subcommand, after_help = "Example:\n  tallow scenes info data/scenes")]
    #[cfg(feature = "data")]
    Scenes(scenes::Command),
    /// Perturbation screens in AnnData files
    #[command(subcommand, after_help = "Example:\n  tallow cells info screen.h5ad")]
    #[cfg(feature = "data")]
    Cells(cells::Command),
    /// Caches of sparse attention, and statistics of its changes
    #[command(
        subcommand,
        after_help = "Example:\n  tallow delta import attention/ --out attention.delta"
    )]
    #[cfg(feature = "data")]
    Delta(delta::Command),
    #[cfg(feature = "data")]
    ListFiles(list_files::Arguments),
    #[cfg(feature = "data")]
    Runs(runs::Arguments),
    #[cfg(feature = "smi")]
    Smi(smi::Arguments),
    /// Print a shell's completion script
    #[command(
        after_help = "Example:\n  tallow completions bash > ~/.local/share/bash-completion/completions/tallow"
    )]
    Completions { shell: clap_complete::Shell },
    /// Measure Tallow's speed on your data
    #[command(subcommand, after_help = "Example:\n  tallow bench tokens data/go")]
    #[cfg(feature = "data")]
    Bench(bench::Command),
}

/// Runs a command line, whose first word is the program, and gives its exit status. Wrong usage and
/// `--help` end the process.
pub fn run(arguments: Vec<OsString>) -> u8 {
    #[cfg(feature = "data")]
    if let Some(error) = dataset_url_with_a_secret(&arguments) {
        stderr::line("error", format_args!("{error}"));
        return 2;
    }
    let Arguments { command, json } = Arguments::parse_from(arguments);
    let mut output = Output::new(json);
    let outcome = command.run(&mut output);
    // A command that fails because a signal took its temporary files has nothing to report.
    #[cfg(feature = "data")]
    drop(interrupt::hold_off());
    let printed = output.finish();
    match outcome.and(printed) {
        Err(error) if !output::is_closed_pipe(&error) => {
            stderr::line("error", format_args!("{error:#}"));
            if error.is::<Usage>() { 2 } else { 1 }
        }
        _ => 0,
    }
}

/// Looked for before the arguments are parsed, since a usage error quotes them and a report lists them.
#[cfg(feature = "data")]
fn dataset_url_with_a_secret(arguments: &[OsString]) -> Option<tallow_files::Error> {
    let arguments =
        Vec::from_iter(arguments.iter().map(|argument| argument.to_string_lossy().into_owned()));
    // MLflow's address may have a password, which its own client keeps out of messages.
    let pairs = arguments
        .array_windows()
        .filter(|[before, own]| before != "--uri" && !own.starts_with("--uri="));
    let mut values = pairs.map(|[_, own]| {
        own.strip_prefix("--")
            .and_then(|flag| flag.split_once('='))
            .map_or(&**own, |(_, value)| value)
    });
    values.find_map(|value| tallow_files::check_url(value.as_ref()).err())
}

impl Command {
    #[cfg(feature = "data")]
    fn handles_signals(&self) -> bool {
        #[cfg(feature = "smi")]
        return matches!(self, Self::Smi(_));
        #[cfg(not(feature = "smi"))]
        false
    }

    fn run(self, output: &mut Output) -> Result<()> {
        #[cfg(feature = "data")]
        if !self.handles_signals() {
            interrupt::watch()?;
        }
        match self {
            #[cfg(feature = "check")]
            Self::Check(arguments) => arguments.run(output),
            #[cfg(feature = "data")]
            Self::Records(command) => command.run(output),
            #[cfg(feature = "data")]
            Self::Tokens(command) => command.run(output),
            #[cfg(feature = "data")]
            Self::Go(command) => command.run(output),
            #[cfg(feature = "data")]
            Self::Scenes(command) => command.run(output),
            #[cfg(feature = "data")]
            Self::Cells(command) => command.run(output),
            #[cfg(feature = "data")]
            Self::Delta(command) => command.run(output),
            #[cfg(feature = "data")]
            Self::ListFiles(arguments) => arguments.run(output),
            #[cfg(feature = "data")]
            Self::Runs(arguments) => arguments.run(output),
            #[cfg(feature = "data")]
            Self::Bench(command) => command.run(output),
            #[cfg(feature = "smi")]
            Self::Smi(arguments) => arguments.run(output),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "tallow", &mut script);
                output.text(&String::from_utf8(script)?)
            }
        }
    }
}

#[cfg(test)]
mod tests {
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
