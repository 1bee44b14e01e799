//! `tallow bench`: our side of each comparison, with the flags and keys of the peer's script.

mod cells;
mod delta;
mod flat;
#[cfg(feature = "check")]
mod gpt;
#[cfg(feature = "check")]
mod kernels;
mod log;
mod measure;
mod scenes;
#[cfg(feature = "smi")]
mod smi;
#[cfg(feature = "smi")]
mod soak;
mod tokens;

use anyhow::Result;
use clap::Subcommand;
use serde_json::{Map, Value};

#[cfg(feature = "check")]
use self::measure::first_gpu;
use self::measure::{Figures, Step, memory_bytes};
use crate::output::Output;
use crate::table::scaled;

#[derive(Subcommand)]
pub enum Command {
    Tokens(tokens::Arguments),
    Flat(flat::Arguments),
    Scenes(scenes::Arguments),
    Cells(cells::Arguments),
    Delta(delta::Arguments),
    #[cfg(feature = "check")]
    Gpt(gpt::Arguments),
    #[cfg(feature = "check")]
    Kernels(kernels::Arguments),
    Log(log::Arguments),
    #[cfg(feature = "smi")]
    Smi(smi::Arguments),
    #[cfg(feature = "smi")]
    Soak(soak::Arguments),
}

impl Command {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let mut figures = match self {
            Self::Tokens(arguments) => arguments.measure()?,
            Self::Flat(arguments) => arguments.measure()?,
            Self::Scenes(arguments) => arguments.measure()?,
            Self::Cells(arguments) => arguments.measure()?,
            Self::Delta(arguments) => arguments.measure()?,
            #[cfg(feature = "check")]
            Self::Gpt(arguments) => arguments.measure()?,
            #[cfg(feature = "check")]
            Self::Kernels(arguments) => return arguments.run(output),
            Self::Log(arguments) => arguments.measure()?,
            #[cfg(feature = "smi")]
            Self::Smi(arguments) => arguments.measure()?,
            #[cfg(feature = "smi")]
            Self::Soak(arguments) => arguments.measure()?,
        };
        if let Some(bytes) = memory_bytes("VmHWM:") {
            figures.push(("peak_rss_bytes", bytes.into()));
        }
        let shown = |value: &Value| match value.as_f64() {
            Some(small) if small < 1.0 => format!("{small:.4}"),
            Some(large) => scaled(large),
            None => value.to_string(),
        };
        let json: Map<_, _> =
            figures.iter().map(|(key, value)| (key.to_string(), value.clone())).collect();
        output.item(&json, figures.iter().map(|(key, value)| (*key, shown(value))))
    }
}
