//! Text and chats to Megatron's format, through a model's tokenizer and chat template.
//!
//! `read` cuts files into chunks of records, `documents` turns each chunk into ids and masks, and
//! `run` has those steps on threads and writes the chunks in order.

mod answers;
mod byte_level;
mod chat;
mod config;
mod documents;
mod encoder;
mod lines;
mod model_files;
mod read;
mod record;
mod run;
mod tables;
mod template;
mod tojson;

pub use config::{TextConfig, TextUnit};
pub use run::convert_text;
