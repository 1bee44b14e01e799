//! Reads the notes that make a Zarr folder a prepared store: the order of its cells, and its
//! checksums. They lie in `uns/tallow`. `tallow-cells` writes them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use crc_fast::{CrcAlgorithm, Digest};
use serde::{Deserialize, Serialize};
use tallow_files::Format;

use crate::Error;
use crate::container::{Container, Zarr};

/// The header of a store's manifest.
pub const FORMAT: Format = Format::new("prepared screen", *b"TLWCELLS", 1);
/// The attribute that marks a store. anndata does not copy it, so a store that anndata has written
/// again is plain AnnData. Both the root and the notes have it, so that one damaged file does not
/// make a store look plain.
pub const MARK: &str = "tallow-store";
/// The group that holds the notes.
pub const NOTES: &str = "uns/tallow";
const MAX_METADATA_BYTES: u64 = 1 << 26;

pub(crate) struct Store {
    /// For each of the source's cells, its row in the store.
    pub(crate) rows: Arc<[u32]>,
    /// The source's layer that the store has as `X`.
    pub(crate) layer: String,
}

/// The JSON that follows the header in a store's manifest.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    /// The source's layer that the store has as `X`.
    pub layer: String,
    /// The checksum of each group's and array's `zarr.json`, except the manifest's own.
    pub metadata: BTreeMap<String, u32>,
}

impl Store {
    /// Reads the notes, and verifies the metadata of every group and array.
    pub(crate) fn open(zarr: &dyn Container) -> Result<Self, Error> {
        let manifest = read_manifest(zarr)?;
        for (node, &checksum) in &manifest.metadata {
            verify_metadata(zarr, node, checksum)?;
        }
        let rows = whole_numbers(zarr, "rows")?;
        if !is_permutation(&rows) {
            return Err(zarr.invalid(NOTES, "its rows are no order of the cells"));
        }
        Ok(Self { rows: rows.into(), layer: manifest.layer })
    }

    /// The checksum of each row of `X` or of an embedding.
    pub(crate) fn checksums(&self, zarr: &dyn Container, matrix: &str) -> Result<Vec<u32>, Error> {
        let checksums = whole_numbers(zarr, &format!("checksums/{matrix}"))?;
        if checksums.len() != self.rows.len() {
            return Err(zarr.invalid(matrix, "it lacks a checksum for each row"));
        }
        Ok(checksums)
    }

    /// The numbers that preprocessing would otherwise take a pass for.
    pub(crate) fn statistics(&self, zarr: &dyn Container) -> Result<Vec<f64>, Error> {
        let array = zarr.array(&format!("{NOTES}/statistics"))?;
        array.numbers(0..array.rows())
    }
}

/// Whether a folder is marked as a prepared store.
pub fn is_store(path: &Path) -> bool {
    let Ok(zarr) = Zarr::open(path) else { return false };
    ["", NOTES].iter().any(|group| zarr.attributes(group).is_ok_and(|all| all.contains_key(MARK)))
}

/// Gives a test of whether `prepare` wrote a file, which takes the file's path relative to the store.
/// If the manifest is damaged, every file that has a Zarr name passes. If `path` is no store, no
/// file does.
pub fn own_files(path: &Path) -> impl Fn(&Path) -> bool + use<> {
    let is_store = is_store(path);
    let manifest = Zarr::open(path).and_then(|zarr| read_manifest(&zarr)).ok();
    move |file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        // A chunk is `c` and its position, which for a single number is empty.
        let mut parts = name.split('.');
        let is_chunk = parts.next() == Some("c") && parts.all(|part| part.parse::<u64>().is_ok());
        let node = file.parent().unwrap_or(file).to_string_lossy();
        let is_listed = manifest.as_ref().is_none_or(|manifest| {
            manifest.metadata.contains_key(&*node) || node == format!("{NOTES}/manifest")
        });
        is_store && is_listed && (is_chunk || name == "zarr.json")
    }
}

/// Whether a name from the data can be a folder within a store.
pub fn is_safe_name(name: &str) -> bool {
    let is_safe_part =
        |part: &str| !["", ".", "..", "zarr.json"].contains(&part) && part.len() < 256;
    !name.contains('\0') && name.split('/').all(is_safe_part)
}

/// The CRC-32C of a row's stored indices followed by its stored values.
pub fn row_checksum(indices: &[u8], values: &[u8]) -> u32 {
    let mut digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
    digest.update(indices);
    digest.update(values);
    digest.finalize() as u32
}

fn read_manifest(zarr: &dyn Container) -> Result<Manifest, Error> {
    let array = zarr.array(&format!("{NOTES}/manifest"))?;
    let bytes = array.bytes(0..array.rows())?;
    FORMAT.check_header(zarr.path(), &bytes)?;
    serde_json::from_slice(&bytes[Format::HEADER_BYTES..]).map_err(|error| array.invalid(error))
}

fn verify_metadata(zarr: &dyn Container, node: &str, checksum: u32) -> Result<(), Error> {
    if !node.is_empty() && !is_safe_name(node) {
        let cause = format!("its manifest names {node:?}, which is not in the store");
        return Err(zarr.invalid(NOTES, cause));
    }
    let path = zarr.path().join(node).join("zarr.json");
    let bytes = tallow_files::read_bounded(&path, MAX_METADATA_BYTES)?;
    if crc_fast::crc32_iscsi(&bytes) != checksum {
        let cause = "it has changed since the store was prepared; prepare it again";
        return Err(Error::invalid(&path, cause));
    }
    Ok(())
}

/// Whether each number below the list's length is in it exactly once.
fn is_permutation(rows: &[u32]) -> bool {
    let mut is_taken = vec![false; rows.len()];
    for &row in rows {
        match is_taken.get_mut(row as usize) {
            Some(taken) if !*taken => *taken = true,
            _ => return false,
        }
    }
    true
}

/// Reads one of the notes' lists.
fn whole_numbers(zarr: &dyn Container, name: &str) -> Result<Vec<u32>, Error> {
    let array = zarr.array(&format!("{NOTES}/{name}"))?;
    let mut numbers = Vec::new();
    for rows in array.windows() {
        array.number_type()?.append_u32(&array.bytes(rows)?, &mut numbers);
    }
    numbers.shrink_to_fit();
    Ok(numbers)
}
