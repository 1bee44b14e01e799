//! A published model's weights, in one file or in shards.

use std::path::Path;

use candle_core::{DType, Device};
use tallow_train::{Parameters, Role};

use crate::{BETWEEN, parts, write};

const HEADER: &[u8] = br#"{"a":{"dtype":"F32","shape":[1,2],"data_offsets":[0,8]},"b":{"dtype":"BF16","shape":[2],"data_offsets":[8,12]}}"#;
const INDEX: &[u8] = br#"{"weight_map":{"a":"shard.safetensors","b":"shard.safetensors"}}"#;

/// A file's header, its tensors' bytes, and perhaps an index.
pub(crate) fn seeds() -> Vec<Vec<u8>> {
    vec![[HEADER, &[1; 12]].join(BETWEEN), [HEADER, &[1; 12], INDEX].join(BETWEEN)]
}

/// Loads every weight, in the shape that it is stored in.
pub(crate) fn model(input: &[u8], folder: &Path) -> Option<()> {
    let parts = parts(input);
    let length = (parts[0].len() as u64).to_le_bytes();
    write(folder, "shard.safetensors", [&length[..], parts[0], parts.get(1)?].concat());
    if let Some(index) = parts.get(2) {
        write(folder, "model.safetensors.index.json", index);
    }
    let parameters = Parameters::pretrained(folder, 0, |_| Role::Tuned).ok()?;
    let builder = parameters.builder(DType::F32, &Device::Cpu);
    for name in parameters.unused() {
        builder.get_unchecked(&name).ok()?;
    }
    assert!(parameters.unused().is_empty());
    Some(())
}
