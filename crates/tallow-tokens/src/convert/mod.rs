//! Ids in Parquet and Arrow files, and text, to Megatron's format.

mod arrow;
mod columns;
mod inputs;
mod parquet;
mod run;
#[cfg(feature = "text")]
mod text;
mod writer;

pub use run::{ConvertConfig, convert};
#[cfg(feature = "text")]
pub use text::{TextConfig, TextUnit, convert_text};
pub use writer::Converted;
