//! Writes the part of Zarr 3 that a store uses. Nothing is compressed.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytemuck::Pod;
use serde_json::{Value, json};
use tallow_files::PathContext;

use crate::Error;

/// The most rows in a chunk that is read whole, and the most numbers in one that is read in part.
const LIST_CHUNK_ROWS: usize = 1 << 16;
const PLAIN_CHUNK_NUMBERS: usize = 1 << 26;

pub(super) struct Writer {
    root: PathBuf,
    /// The checksum of each `zarr.json` so far.
    pub(super) metadata: BTreeMap<String, u32>,
    pub(super) bytes: u64,
}

/// An array whose numbers are written in any order.
pub(super) struct Plain {
    chunks: Vec<PathBuf>,
    chunk_bytes: u64,
    last: Option<(usize, File)>,
}

/// Zarr's name for a type, and its size.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Dtype(pub(super) &'static str, pub(super) usize);

/// anndata's attributes for a kind of element.
pub(super) fn encoded_as(kind: &str) -> Value {
    let version = if ["anndata", "dict", "csr_matrix"].contains(&kind) { "0.1.0" } else { "0.2.0" };
    json!({"encoding-type": kind, "encoding-version": version})
}

impl Writer {
    pub(super) fn new(root: &Path) -> Self {
        Self { root: root.into(), metadata: BTreeMap::new(), bytes: 0 }
    }

    pub(super) fn group(&mut self, name: &str, attributes: Value) -> Result<(), Error> {
        self.node(name, json!({"node_type": "group", "attributes": attributes}))
    }

    pub(super) fn numbers<T: Pod>(
        &mut self,
        name: &str,
        data_type: &'static str,
        all: &[T],
    ) -> Result<(), Error> {
        let bytes = |rows: Range<usize>| bytemuck::cast_slice(&all[rows]).into();
        self.list(name, Dtype(data_type, size_of::<T>()), all.len(), bytes)
    }

    /// Writes a list of numbers. `bytes` gives the bytes of a range of its rows.
    pub(super) fn list(
        &mut self,
        name: &str,
        dtype: Dtype,
        rows: usize,
        bytes: impl Fn(Range<usize>) -> Vec<u8>,
    ) -> Result<(), Error> {
        self.checked_chunks(name, dtype, rows, |rows, chunk_rows| {
            let mut chunk = bytes(rows);
            chunk.resize(chunk_rows * dtype.1, 0);
            chunk
        })
    }

    pub(super) fn strings<'a>(
        &mut self,
        name: &str,
        rows: usize,
        text: impl Fn(usize) -> &'a str,
    ) -> Result<(), Error> {
        self.checked_chunks(name, Dtype("string", 0), rows, |rows, chunk_rows| {
            let mut chunk = (chunk_rows as u32).to_le_bytes().to_vec();
            for text in rows.map(&text).chain(std::iter::repeat("")).take(chunk_rows) {
                chunk.extend((text.len() as u32).to_le_bytes());
                chunk.extend(text.as_bytes());
            }
            chunk
        })
    }

    pub(super) fn scalar(&mut self, name: &str, number: f64) -> Result<(), Error> {
        self.array(name, Dtype("float64", 8), &[], &[], true)?;
        self.file(&format!("{name}/c"), &with_checksum(number.to_le_bytes().into()))
    }

    /// Creates an array of zeros, to be filled in any order. Its chunks have no checksums, so the
    /// caller must store its own.
    pub(super) fn plain(
        &mut self,
        name: &str,
        dtype: Dtype,
        shape: &[usize],
    ) -> Result<Plain, Error> {
        let width = shape.get(1).map_or(1, |&width| width.max(1));
        let chunk_rows = even_chunks(shape[0], (PLAIN_CHUNK_NUMBERS / width).max(1));
        self.array(name, dtype, shape, &[chunk_rows, width][..shape.len()], false)?;
        let chunk_bytes = (chunk_rows * width * dtype.1) as u64;
        let mut chunks = Vec::new();
        for number in 0..shape[0].div_ceil(chunk_rows) {
            let path = self.root.join(format!("{name}/c.{number}{}", ".0".repeat(shape.len() - 1)));
            File::create(&path).and_then(|file| file.set_len(chunk_bytes)).at(&path, "create")?;
            self.bytes += chunk_bytes;
            chunks.push(path);
        }
        Ok(Plain { chunks, chunk_bytes, last: None })
    }

    /// Flushes the names in every folder to the disk, where the file system can.
    pub(super) fn sync_folders(&self) {
        for name in self.metadata.keys() {
            let _ = File::open(self.root.join(name)).and_then(|folder| folder.sync_all());
        }
    }

    /// Writes a list whose chunks each end in a checksum. `chunk` gives the bytes of a range of rows,
    /// padded to the number of rows that a chunk has.
    fn checked_chunks(
        &mut self,
        name: &str,
        dtype: Dtype,
        rows: usize,
        chunk: impl Fn(Range<usize>, usize) -> Vec<u8>,
    ) -> Result<(), Error> {
        let chunk_rows = even_chunks(rows, LIST_CHUNK_ROWS);
        self.array(name, dtype, &[rows], &[chunk_rows], true)?;
        for (number, first) in (0..rows).step_by(chunk_rows).enumerate() {
            let bytes = chunk(first..rows.min(first + chunk_rows), chunk_rows);
            self.file(&format!("{name}/c.{number}"), &with_checksum(bytes))?;
        }
        Ok(())
    }

    /// Writes an array's `zarr.json`.
    fn array(
        &mut self,
        name: &str,
        dtype: Dtype,
        shape: &[usize],
        chunk: &[usize],
        is_checked: bool,
    ) -> Result<(), Error> {
        let kind = match dtype.0 {
            "string" => "string-array",
            _ if shape.is_empty() => "numeric-scalar",
            _ => "array",
        };
        let fill = match dtype.0 {
            "string" => json!(""),
            "bool" => json!(false),
            _ => json!(0),
        };
        let mut codecs = vec![match dtype.0 {
            "string" => json!({"name": "vlen-utf8", "configuration": {}}),
            _ => json!({"name": "bytes", "configuration": {"endian": "little"}}),
        }];
        if is_checked {
            codecs.push(json!({"name": "crc32c"}));
        }
        let metadata = json!({
            "node_type": "array",
            "shape": shape,
            "data_type": dtype.0,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": fill,
            "codecs": codecs,
            "attributes": encoded_as(kind),
        });
        self.node(name, metadata)
    }

    /// Writes the `zarr.json` of a group or an array, and of the groups above it that are not there yet.
    fn node(&mut self, name: &str, mut metadata: Value) -> Result<(), Error> {
        if let Some((parent, _)) = name.rsplit_once('/')
            && !self.metadata.contains_key(parent)
        {
            self.group(parent, encoded_as("dict"))?;
        }
        metadata["zarr_format"] = 3.into();
        let text = metadata.to_string();
        let folder = self.root.join(name);
        fs::create_dir_all(&folder).at(&folder, "create the folder")?;
        self.metadata.insert(name.into(), crc_fast::crc32_iscsi(text.as_bytes()));
        self.file(&Path::new(name).join("zarr.json").to_string_lossy(), text.as_bytes())
    }

    fn file(&mut self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let path = self.root.join(name);
        let mut file = File::create_new(&path).at(&path, "create")?;
        self.bytes += bytes.len() as u64;
        Ok(file.write_all(bytes).and_then(|()| file.sync_all()).at(&path, "write")?)
    }
}

impl Plain {
    /// Writes at a byte that counts through all chunks of the array.
    pub(super) fn write_at(&mut self, mut first_byte: u64, mut bytes: &[u8]) -> Result<(), Error> {
        while !bytes.is_empty() {
            let number = (first_byte / self.chunk_bytes) as usize;
            let path = &self.chunks[number];
            let file = match self.last.take() {
                Some((open, file)) if open == number => file,
                _ => File::options().write(true).open(path).at(path, "open")?,
            };
            let within = first_byte % self.chunk_bytes;
            let (here, rest) =
                bytes.split_at(bytes.len().min((self.chunk_bytes - within) as usize));
            file.write_all_at(here, within).at(path, "write")?;
            self.last = Some((number, file));
            first_byte += here.len() as u64;
            bytes = rest;
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Result<(), Error> {
        for path in &self.chunks {
            File::open(path).and_then(|file| file.sync_all()).at(path, "write")?;
        }
        Ok(())
    }
}

/// The rows in a chunk, if `rows` are spread evenly over as few chunks of at most `most` as can hold
/// them. The last chunk then needs next to no padding.
fn even_chunks(rows: usize, most: usize) -> usize {
    rows.div_ceil(rows.div_ceil(most).max(1)).max(1)
}

fn with_checksum(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc_fast::crc32_iscsi(&bytes).to_le_bytes());
    bytes
}
