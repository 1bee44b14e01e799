//! LitGPT's packed datasets: a magic text, a `u64` version, a type code and a `u64` count, then ids.

use tallow_files::StoredFile;

use super::array::Array;
use super::contents::{Contents, Format};
use super::megatron;
use crate::Error;
use crate::blob::{Blob, MapBudget};

pub(super) const MAGIC: &[u8] = b"LITPKDS";
const HEADER_BYTES: u64 = 24;

pub(super) fn open(file: StoredFile, budget: &MapBudget) -> Result<Contents, Error> {
    let blob = Blob::new(file, budget);
    let version = u64::from_le_bytes(blob.array(7)?);
    if version != 1 {
        return Err(blob.invalid(format!("LitGPT's version {version} is unknown")));
    }
    let dtype = megatron::dtype_at(&blob, 15)?;
    let tokens = u64::from_le_bytes(blob.array(16)?);
    Ok(Contents::of(Format::LitGpt, Array::counted(blob, HEADER_BYTES, dtype, tokens)?))
}
