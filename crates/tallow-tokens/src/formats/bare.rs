//! Ids with no header. Any bytes would pass for them, so they are held against what ids look like.

use std::collections::HashSet;
use std::path::Path;

use tallow_files::{StoredFile, has_extension};

use super::array::Array;
use super::contents::{Contents, Format};
use crate::blob::{Blob, MapBudget};
use crate::{Dtype, Error, TokenConfig};

/// Twice the largest vocabulary of a language model.
const LARGEST_ID: u64 = 1 << 21;
/// Fewer ids show no pattern.
const FEWEST_IDS: usize = 16;

pub(super) fn open(
    file: StoredFile,
    head: &[u8],
    config: &TokenConfig,
    budget: &MapBudget,
) -> Result<Contents, Error> {
    let dtype = configured_dtype(file.path(), head, config)?;
    Ok(Contents::of(Format::Bare, Array::whole(Blob::new(file, budget), dtype)?))
}

pub(super) fn refuse_other_kinds(path: &Path, head: &[u8]) -> Result<(), Error> {
    let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let is_named_as_text = has_extension(path, &["txt", "json", "jsonl", "csv", "md", "metadata"]);
    let found = match tallow_files::identify(head) {
        Some(kind) => kind,
        None if is_named_as_text && head.iter().take(2).all(is_text) => "text",
        None => return Ok(()),
    };
    let expected = "token ids".into();
    Err(tallow_files::Error::WrongKind { path: path.into(), expected, found: found.into() }.into())
}

/// The config's `dtype`, unless the ids at the start of the file look wider or narrower.
pub(super) fn configured_dtype(
    path: &Path,
    head: &[u8],
    config: &TokenConfig,
) -> Result<Dtype, Error> {
    let dtype = config.dtype.ok_or_else(|| Error::NeedsDtype { path: path.into() })?;
    if config.trust_dtype {
        return Ok(dtype);
    }
    let ids: Vec<u64> = head.chunks_exact(dtype.bytes() as usize).map(unsigned).collect();
    let sign = if looks_narrower(&ids, config.vocab_size) {
        "many ids are larger than any vocabulary, so they are likely narrower"
    } else if looks_wider(&ids, dtype) {
        "every second id is next to nothing, so they are likely wider"
    } else {
        return Ok(dtype);
    };
    let cause = format!("read as {dtype}, {sign}; correct `dtype` (--dtype), or set `trust_dtype`");
    Err(Error::invalid(path, cause))
}

fn unsigned(little_endian: &[u8]) -> u64 {
    little_endian.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// Two narrow ids that are read as one make a huge number.
fn looks_narrower(ids: &[u64], vocab_size: Option<u32>) -> bool {
    let largest = LARGEST_ID.max(vocab_size.unwrap_or(0).into());
    let too_large = ids.iter().filter(|&&id| id >= largest).count();
    ids.len() >= FEWEST_IDS && 4 * too_large > ids.len()
}

/// A wide id that is read as two has an upper half of 0, or of little more in a large vocabulary.
fn looks_wider(ids: &[u64], dtype: Dtype) -> bool {
    let pairs = ids.as_chunks::<2>().0;
    // The upper bytes of 16-bit ids are not small, but those of 32-bit ids come at every second pair.
    let stride = if dtype.bytes() == 1 { 2 } else { 1 };
    let upper_halves = pairs.iter().skip(stride - 1).step_by(stride).map(|[_, upper]| *upper);
    let fewest_distinct = match upper_halves.max() {
        Some(0) => 3,
        Some(1..8) if dtype.bytes() == 2 => 17,
        _ => return false,
    };
    let lower_halves: HashSet<_> = pairs.iter().map(|[lower, _]| lower).collect();
    pairs.len() >= FEWEST_IDS && lower_halves.len() >= fewest_distinct
}
