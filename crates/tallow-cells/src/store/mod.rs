//! A prepared store: an AnnData in Zarr 3, uncompressed, with our own notes in `uns/tallow`.

mod frames;
mod prepare;
mod values;
mod writer;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use crc_fast::{CrcAlgorithm, Digest};
use serde::{Deserialize, Serialize};
use tallow_files::Format;

pub use self::prepare::{Prepared, prepare};
use crate::Error;
use crate::container::{Container, Zarr};
use crate::preprocess::Statistics;

const FORMAT: Format = Format::new("prepared screen", *b"TLWCELLS", 1);
/// The attribute that marks a store. anndata does not copy it, so what it writes of one is plain
/// AnnData again. It stands twice, so that damage to one does not hide the store's order.
const MARK: &str = "tallow-store";
const NOTES: &str = "uns/tallow";
const MAX_METADATA_BYTES: u64 = 1 << 26;

pub(crate) struct Store {
    /// Each of the source's cells' row.
    pub(crate) rows: Arc<[u32]>,
    /// What `X` was in the source.
    pub(crate) layer: String,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    layer: String,
    /// The checksum of each group's and array's `zarr.json`, but for the manifest's own.
    metadata: BTreeMap<String, u32>,
}

impl Store {
    pub(crate) fn is_at(path: &Path) -> bool {
        let is_marked =
            |zarr: &Zarr, group| zarr.attributes(group).is_ok_and(|all| all.contains_key(MARK));
        Zarr::open(path).is_ok_and(|zarr| is_marked(&zarr, "") || is_marked(&zarr, NOTES))
    }

    pub(crate) fn open(zarr: &dyn Container) -> Result<Self, Error> {
        let manifest = read_manifest(zarr)?;
        for (node, &checksum) in &manifest.metadata {
            let path = zarr.path().join(node).join("zarr.json");
            if !writer::is_safe(node) && !node.is_empty() {
                return Err(zarr.invalid(
                    NOTES,
                    format!("its manifest names {node:?}, which is not in the store"),
                ));
            }
            if crc_fast::crc32_iscsi(&tallow_files::read_bounded(&path, MAX_METADATA_BYTES)?)
                != checksum
            {
                return Err(Error::invalid(
                    &path,
                    "it has changed since the store was prepared; prepare it again",
                ));
            }
        }
        let rows = whole_numbers(zarr, "rows")?;
        let mut is_taken = vec![false; rows.len()];
        let is_new = |&row: &u32| {
            is_taken.get_mut(row as usize).is_some_and(|taken| !std::mem::replace(taken, true))
        };
        if !rows.iter().all(is_new) {
            return Err(zarr.invalid(NOTES, "its rows are no order of the cells"));
        }
        Ok(Self { rows: rows.into(), layer: manifest.layer })
    }

    /// Of each row of `X` or of an embedding.
    pub(crate) fn checksums(&self, zarr: &dyn Container, matrix: &str) -> Result<Vec<u32>, Error> {
        let checksums = whole_numbers(zarr, &format!("checksums/{matrix}"))?;
        let is_whole = checksums.len() == self.rows.len();
        if is_whole {
            Ok(checksums)
        } else {
            Err(zarr.invalid(matrix, "it lacks a checksum for each row"))
        }
    }

    pub(crate) fn statistics(
        &self,
        zarr: &dyn Container,
        genes: usize,
    ) -> Result<Statistics, Error> {
        let array = zarr.array(&format!("{NOTES}/statistics"))?;
        Statistics::of_numbers(&array.numbers(0..array.rows())?, genes)
            .ok_or_else(|| array.invalid("it is too short"))
    }
}

pub(crate) fn row_checksum(indices: &[u8], values: &[u8]) -> u32 {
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

fn whole_numbers(zarr: &dyn Container, name: &str) -> Result<Vec<u32>, Error> {
    let array = zarr.array(&format!("{NOTES}/{name}"))?;
    let mut numbers = Vec::new();
    for rows in array.windows() {
        array.number_type()?.append_u32(&array.bytes(rows)?, &mut numbers);
    }
    numbers.shrink_to_fit();
    Ok(numbers)
}
