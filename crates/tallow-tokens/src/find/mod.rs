//! Which files a path stands for, so that only tokens are read as tokens, and each once.

mod ahead;
mod copies;
mod folder;
mod indexed;
mod masks;
mod named;
mod splits;

pub(crate) use ahead::look_ahead;
pub(crate) use folder::token_files;
pub(crate) use splits::Splits;
