//! litData's chunks of tokens, and the `index.json` that lists them and has their type.
//!
//! A chunk begins with its number of items, and then the byte at which each begins and the last
//! ends, all as `u32`. The ids follow.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use super::array::Array;
use super::contents::{Contents, Documents, Format};
use crate::blob::{Blob, MapBudget};
use crate::names::{is_number, stem};
use crate::{Dtype, Error};

pub(crate) const INDEX: &str = "index.json";

/// litData's codes for the types of PyTorch and of NumPy.
const DTYPES: [(&str, Dtype); 17] = [
    ("no_header_tensor:11", Dtype::U8),
    ("no_header_tensor:12", Dtype::I8),
    ("no_header_tensor:13", Dtype::I16),
    ("no_header_tensor:14", Dtype::I16),
    ("no_header_tensor:15", Dtype::I32),
    ("no_header_tensor:16", Dtype::I32),
    ("no_header_tensor:17", Dtype::I64),
    ("no_header_tensor:18", Dtype::I64),
    ("no_header_tensor:20", Dtype::U16),
    ("no_header_numpy:0", Dtype::I8),
    ("no_header_numpy:1", Dtype::I16),
    ("no_header_numpy:2", Dtype::I32),
    ("no_header_numpy:3", Dtype::I64),
    ("no_header_numpy:4", Dtype::U8),
    ("no_header_numpy:5", Dtype::U16),
    ("no_header_numpy:6", Dtype::U32),
    ("no_header_numpy:7", Dtype::U64),
];

/// What the index says of one chunk.
#[derive(Clone, Debug)]
pub(crate) struct Chunk {
    dtype: Dtype,
    items: u32,
    tokens: u64,
}

#[derive(Deserialize)]
struct Index {
    chunks: Vec<Entry>,
    config: Settings,
}

#[derive(Deserialize)]
struct Entry {
    filename: String,
    chunk_size: u32,
    dim: Option<u64>,
}

#[derive(Deserialize)]
struct Settings {
    data_format: Vec<String>,
    item_loader: Option<String>,
    compression: Option<serde_json::Value>,
    encryption: Option<serde_json::Value>,
}

/// `chunk-RANK-NUMBER.bin`, with the name of any compression before the extension.
pub(crate) fn is_named_as_chunk(path: &Path) -> bool {
    let stem = stem(path);
    let words: Vec<_> = stem.split(['-', '.']).collect();
    matches!(words[..], ["chunk", rank, number, ..] if is_number(rank) && is_number(number))
}

/// The chunks in the index's order. `None` if the file is another tool's.
pub(crate) fn read_index(path: &Path) -> Result<Option<Vec<(PathBuf, Chunk)>>, Error> {
    let text = tallow_files::read_text(path)?;
    if !text.contains("\"chunks\"") {
        return Ok(None);
    }
    let Index { chunks, config } = serde_json::from_str(&text)
        .map_err(|cause| Error::invalid(path, format!("not litData's index: {cause}")))?;
    let dtype = dtype_of(&config).map_err(|cause| Error::invalid(path, cause))?;
    let mut listed = Vec::new();
    for Entry { filename, chunk_size, dim } in chunks {
        if Path::new(&filename).file_name() != Some(filename.as_ref()) {
            return Err(Error::invalid(path, format!("the chunk {filename:?} is not beside it")));
        }
        let no_count = || Error::invalid(path, format!("it has no count of tokens for {filename}"));
        let chunk = Chunk { dtype, items: chunk_size, tokens: dim.ok_or_else(no_count)? };
        listed.push((path.with_file_name(filename), chunk));
    }
    Ok(Some(listed))
}

fn dtype_of(settings: &Settings) -> Result<Dtype, String> {
    if settings.compression.is_some() || settings.encryption.is_some() {
        return Err("its chunks are compressed or encrypted, and cannot be read in place".into());
    }
    let is_of_tokens = settings.item_loader.as_deref().is_none_or(|name| name == "TokensLoader");
    let known = DTYPES.into_iter().find(|(name, _)| settings.data_format == [*name]);
    match known {
        Some((_, dtype)) if is_of_tokens => Ok(dtype),
        _ => Err(format!(
            "its items ({}) are not plain ids; write them with `item_loader=TokensLoader()`",
            settings.data_format.join(", ")
        )),
    }
}

pub(super) fn open(path: &Path, chunk: &Chunk, budget: &MapBudget) -> Result<Contents, Error> {
    let blob = Blob::open(path, budget)?;
    let items = u32::from_le_bytes(blob.array(0)?);
    if items != chunk.items {
        return Err(blob.invalid(format!("it has {items} items, but {INDEX} says {}", chunk.items)));
    }
    let first_byte = 4 * (u64::from(items) + 2);
    let array = Array::counted(blob, first_byte, chunk.dtype, chunk.tokens)?;
    let offsets = Offsets { blob: array.blob(), first_byte, chunk: chunk.clone() };
    if offsets.token_at(0)? != 0 || offsets.token_at(items.into())? != chunk.tokens {
        return Err(Error::invalid(path, "its items do not cover its tokens"));
    }
    Ok(Contents::of(Format::LitData, array).with_documents(offsets))
}

/// The table at the start of a chunk.
#[derive(Debug)]
struct Offsets {
    blob: Arc<Blob>,
    /// Where the ids begin.
    first_byte: u64,
    chunk: Chunk,
}

impl Offsets {
    /// The token at which an item begins.
    fn token_at(&self, item: u64) -> Result<u64, Error> {
        let byte = u64::from(u32::from_le_bytes(self.blob.array(4 * (item + 1))?));
        let width = self.chunk.dtype.bytes();
        match byte.checked_sub(self.first_byte) {
            Some(bytes) if bytes.is_multiple_of(width) => Ok(bytes / width),
            _ => Err(self.blob.invalid(format!("item {item} begins at byte {byte}, not at an id"))),
        }
    }
}

impl Documents for Offsets {
    fn path(&self) -> &Path {
        self.blob.path()
    }

    fn count(&self) -> u64 {
        self.chunk.items.into()
    }

    /// The excerpts of the ids' fingerprint cover this table too.
    fn fingerprint(&self) -> u64 {
        self.count()
    }

    fn end(&self, document: u64) -> Result<u64, Error> {
        self.token_at(document + 1)
    }
}
