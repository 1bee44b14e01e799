//! One module for each layout. Opening a file reads its header and the ends of its index, no more.

mod array;
mod bare;
mod contents;
mod datatrove;
mod detect;
pub(crate) mod litdata;
mod litgpt;
mod llmc;
mod mask_file;
pub(crate) mod megatron;
mod npy;
mod pieces;
pub(crate) mod tfrecord;

pub use contents::Format;
pub(crate) use contents::{Contents, Ids, first_ending_after};
pub(crate) use detect::{Beside, Found, open};
