//! What the writer and the reader agree on.

use candle_core::Var;
use serde::{Deserialize, Serialize};

use crate::moments;

/// Version 2 has master weights. A file without any is written as version 1.
pub(super) const VERSION: u32 = 2;

/// Where in the metadata the version stands.
pub(super) const VERSION_KEY: &str = "tallow_version";
/// The most that safetensors' readers take.
pub(super) const MAX_HEADER_BYTES: usize = 100_000_000;

pub(crate) type Named = Vec<(String, Var)>;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checksum {
    pub(crate) bytes: u64,
    pub(crate) crc32: u32,
}

/// Where in the metadata a state of this kind has its values.
pub(super) fn values_key(kind: &str) -> &'static str {
    if kind == moments::KIND { "adamw" } else { "state" }
}
