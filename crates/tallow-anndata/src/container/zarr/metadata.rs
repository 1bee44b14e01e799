//! What `.zarray` and `zarr.json` say of an array.

use serde::Deserialize;
use serde_json::Value;

use super::dtype;
use super::shard::Sharding;
use crate::container::Element;
use crate::container::codec::Codec;
use crate::container::grid::Grid;

pub(super) struct Metadata {
    pub(super) shape: Vec<usize>,
    /// The chunks that are decoded whole. In a sharded array they are the inner ones.
    pub(super) grid: Grid,
    pub(super) sharding: Option<Sharding>,
    pub(super) element: Element,
    pub(super) fill: Vec<u8>,
    pub(super) encoding: Encoding,
    /// What a chunk's file name has before its position, if anything.
    key_prefix: Option<&'static str>,
    key_separator: &'static str,
}

#[derive(Default)]
pub(super) struct Encoding {
    /// Whether a chunk's two axes are swapped.
    pub(super) is_transposed: bool,
    is_big_endian: bool,
    has_strings: bool,
    /// In the order in which they were applied.
    pub(super) codecs: Vec<Codec>,
}

#[derive(Deserialize)]
struct Version2 {
    shape: Vec<usize>,
    chunks: Vec<usize>,
    dtype: Value,
    #[serde(default)]
    fill_value: Value,
    order: String,
    filters: Option<Vec<Value>>,
    compressor: Option<Value>,
    dimension_separator: Option<String>,
}

#[derive(Deserialize)]
struct Version3 {
    shape: Vec<usize>,
    data_type: Value,
    chunk_grid: Value,
    chunk_key_encoding: Value,
    fill_value: Value,
    codecs: Vec<Value>,
    #[serde(default)]
    storage_transformers: Vec<Value>,
}

#[derive(Deserialize)]
struct ShardingCodec {
    chunk_shape: Vec<usize>,
    codecs: Vec<Value>,
    index_codecs: Vec<Value>,
    index_location: Option<String>,
}

impl Metadata {
    pub(super) fn of_version_2(json: Value) -> Result<Self, String> {
        let stated: Version2 = parse(json)?;
        let element =
            dtype::of_version_2(&stated.dtype).ok_or_else(|| not_read("type", &stated.dtype))?;
        let mut encoding = Encoding::default();
        if stated.order == "F" {
            encoding.transpose(&(0..stated.shape.len()).rev().collect::<Vec<_>>())?;
        }
        for codec in stated.filters.iter().flatten().chain(&stated.compressor) {
            encoding.add(&codec["id"], codec)?;
        }
        let is_nested = stated.dimension_separator.as_deref() == Some("/");
        Self {
            grid: Grid::new(&stated.shape, &stated.chunks)?,
            shape: stated.shape,
            sharding: None,
            fill: fill_of(&stated.fill_value, &element)?,
            element,
            encoding,
            key_prefix: None,
            key_separator: if is_nested { "/" } else { "." },
        }
        .checked()
    }

    pub(super) fn of_version_3(json: Value) -> Result<Self, String> {
        let stated: Version3 = parse(json)?;
        if let Some(transformer) = stated.storage_transformers.first() {
            return Err(not_read("storage transformer", name_of(transformer)));
        }
        if name_of(&stated.chunk_grid) != "regular" {
            return Err(not_read("chunk grid", name_of(&stated.chunk_grid)));
        }
        let mut chunk: Vec<usize> =
            parse(stated.chunk_grid["configuration"]["chunk_shape"].clone())?;
        let mut codecs = stated.codecs;
        let mut sharding = None;
        if let [only] = &codecs[..]
            && name_of(only) == "sharding_indexed"
        {
            // What the grid calls a chunk is then a shard, and the codec describes the chunks in it.
            let inner: ShardingCodec = parse(only["configuration"].clone())?;
            sharding = Some(inner.sharding_of(&chunk)?);
            chunk = inner.chunk_shape;
            codecs = inner.codecs;
        }
        let encoding = Encoding::of_version_3(&codecs)?;
        let element = dtype::of_version_3(&stated.data_type, encoding.is_big_endian)
            .ok_or_else(|| not_read("type", &stated.data_type))?;
        let keys = &stated.chunk_key_encoding;
        let key_prefix = match name_of(keys).as_str() {
            Some("default") => Some("c"),
            Some("v2") => None,
            _ => return Err(not_read("chunk key encoding", name_of(keys))),
        };
        let separator = keys["configuration"]["separator"].as_str();
        let is_nested = separator.map_or(key_prefix.is_some(), |separator| separator == "/");
        Self {
            grid: Grid::new(&stated.shape, &chunk)?,
            shape: stated.shape,
            sharding,
            fill: fill_of(&stated.fill_value, &element)?,
            element,
            encoding,
            key_prefix,
            key_separator: if is_nested { "/" } else { "." },
        }
        .checked()
    }

    /// The name of the file at a position, such as `c/3/0` or `3.0`.
    pub(super) fn key_of(&self, position: &[usize]) -> String {
        let mut parts = Vec::from_iter(self.key_prefix.map(String::from));
        let is_prefix_alone = self.shape.is_empty() && self.key_prefix.is_some();
        if !is_prefix_alone {
            parts.extend(position.iter().map(usize::to_string));
        }
        parts.join(self.key_separator)
    }

    /// Refuses combinations of type, shape and encoding that are not read.
    fn checked(self) -> Result<Self, String> {
        if self.encoding.has_strings != (self.element == Element::Text) {
            return Err("objects are read only where they are strings in vlen-utf8".into());
        }
        if self.encoding.is_transposed && self.shape.len() != 2 {
            return Err(format!("its order of axes does not fit the shape {:?}", self.shape));
        }
        Ok(self)
    }
}

impl ShardingCodec {
    fn sharding_of(&self, shard: &[usize]) -> Result<Sharding, String> {
        let index = Encoding::of_version_3(&self.index_codecs)?;
        if index.is_big_endian || !matches!(index.codecs[..], [] | [Codec::Crc32c]) {
            return Err(
                "a shard's index is read only as little-endian bytes, with or without CRC-32C"
                    .into(),
            );
        }
        let is_index_first = self.index_location.as_deref() == Some("start");
        Sharding::new(
            Grid::new(shard, &self.chunk_shape)?,
            !index.codecs.is_empty(),
            is_index_first,
        )
    }
}

impl Encoding {
    fn of_version_3(codecs: &[Value]) -> Result<Self, String> {
        let mut encoding = Self::default();
        for codec in codecs {
            encoding.add(name_of(codec), &codec["configuration"])?;
        }
        Ok(encoding)
    }

    fn add(&mut self, name: &Value, settings: &Value) -> Result<(), String> {
        match name.as_str().unwrap_or_default().trim_start_matches("numcodecs.") {
            "bytes" => self.is_big_endian = settings["endian"] == "big",
            "vlen-utf8" => self.has_strings = true,
            "transpose" => self.transpose(&parse::<Vec<_>>(settings["order"].clone())?)?,
            "blosc" => self.codecs.push(Codec::Blosc),
            "crc32c" if settings["location"] != "start" => self.codecs.push(Codec::Crc32c),
            "gzip" => self.codecs.push(Codec::Gzip),
            "lz4" => self.codecs.push(Codec::Lz4),
            "shuffle" => self.codecs.push(Codec::Shuffle(parse(settings["elementsize"].clone())?)),
            "zlib" => self.codecs.push(Codec::Zlib),
            "zstd" => self.codecs.push(Codec::Zstd),
            _ => return Err(not_read("codec", name)),
        }
        Ok(())
    }

    fn transpose(&mut self, axes: &[usize]) -> Result<(), String> {
        match axes {
            [1, 0] => self.is_transposed ^= true,
            _ if axes.is_sorted() => {}
            _ => return Err(format!("its order of axes {axes:?} is not read")),
        }
        Ok(())
    }
}

/// The name of a codec, grid or the like, which Zarr 3 gives as a text or as an object with a `name`.
fn name_of(extension: &Value) -> &Value {
    extension.get("name").unwrap_or(extension)
}

fn parse<T: for<'a> Deserialize<'a>>(json: Value) -> Result<T, String> {
    serde_json::from_value(json).map_err(|error| format!("its metadata: {error}"))
}

fn fill_of(value: &Value, element: &Element) -> Result<Vec<u8>, String> {
    dtype::fill_of(value, element).ok_or_else(|| not_read("fill value", value))
}

fn not_read(what: &str, value: &Value) -> String {
    format!("its {what} {value} is not read")
}
