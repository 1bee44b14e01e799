//! llm.c's shards: 256 `i32` that begin with a magic number, a version and the count, then ids.

use tallow_files::StoredFile;

use super::array::Array;
use super::contents::{Contents, Format};
use crate::blob::{Blob, MapBudget};
use crate::{Dtype, Error};

const HEADER_BYTES: u64 = 1024;
const GPT_2: u32 = 20_240_520;
const LLAMA_3: u32 = 20_240_801;
const EVALUATION: u32 = 20_240_522;

pub(super) fn is_header(head: &[u8]) -> bool {
    [GPT_2, LLAMA_3, EVALUATION].iter().any(|magic| head.starts_with(&magic.to_le_bytes()))
}

pub(super) fn open(file: StoredFile, budget: &MapBudget) -> Result<Contents, Error> {
    let blob = Blob::new(file, budget);
    let field = |number: u64| blob.array(4 * number).map(u32::from_le_bytes);
    let dtype = match (field(0)?, field(1)?) {
        (GPT_2, 1) => Dtype::U16,
        (LLAMA_3, 7) => Dtype::U32,
        (EVALUATION, _) => {
            return Err(
                blob.invalid("this is one of llm.c's evaluation files, not training tokens")
            );
        }
        (_, version) => return Err(blob.invalid(format!("llm.c's version {version} is unknown"))),
    };
    let tokens = u64::from(field(2)?);
    Ok(Contents::of(Format::LlmC, Array::counted(blob, HEADER_BYTES, dtype, tokens)?))
}
