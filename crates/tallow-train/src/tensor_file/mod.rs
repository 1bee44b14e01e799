//! Named tensors as a safetensors file, with a state's other values in its metadata.

mod contents;
mod draft;
mod format;
mod restore;

pub(crate) use self::contents::{Contents, verify};
pub(crate) use self::draft::Draft;
pub(crate) use self::format::{Checksum, Named};
