//! Sizes in bytes as users write them: `1048576`, `"2 GiB"` or `"500 MB"`.

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer};

/// Reads a size from a command line.
pub fn parse_size(text: &str) -> Result<u64, String> {
    text.parse::<ByteSize>().map(|size| size.as_u64())
}

/// Reads a size from a config, as `#[serde(deserialize_with = …)]`.
pub fn deserialize_size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    Ok(ByteSize::deserialize(deserializer)?.as_u64())
}

/// As [`deserialize_size`], for a setting that may be absent.
pub fn deserialize_optional_size<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<u64>, D::Error> {
    Ok(Option::<ByteSize>::deserialize(deserializer)?.map(|size| size.as_u64()))
}
