//! Hugging Face's Parquet and Arrow files to Megatron's format.

mod arrow;
mod columns;
mod inputs;
mod parquet;
mod run;
mod writer;

pub use run::{ConvertConfig, convert};
pub use writer::Converted;
