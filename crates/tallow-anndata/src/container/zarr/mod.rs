//! Zarr 2 and 3 in a folder.

mod dtype;
mod metadata;
mod shard;
mod storage;

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use tallow_files::{Entry, WatchedFolder};

use self::metadata::Metadata;
use super::{Array, Attributes, Container};
use crate::Error;

/// The limit is high because the root's metadata may repeat those of every array.
const MAX_METADATA_BYTES: u64 = 1 << 26;

pub(crate) struct Zarr {
    root: PathBuf,
    /// The same folder, through which chunks are opened.
    chunks: Arc<WatchedFolder>,
    is_version_3: bool,
    /// Whether a missing chunk is an error, where Zarr takes it to be all fill.
    needs_every_chunk: bool,
}

impl Zarr {
    pub(crate) fn is_at(folder: &Path) -> bool {
        ["zarr.json", ".zgroup"].iter().any(|name| Entry::file_size(&folder.join(name)).is_some())
    }

    pub(crate) fn open(root: &Path) -> Result<Self, Error> {
        if !Self::is_at(root) {
            return Err(Error::invalid(
                root,
                "expected a Zarr group, but there is no zarr.json or .zgroup",
            ));
        }
        let is_version_3 = Entry::file_size(&root.join("zarr.json")).is_some();
        let chunks = WatchedFolder::new(root)?.into();
        Ok(Self { root: root.into(), chunks, is_version_3, needs_every_chunk: false })
    }

    pub(crate) fn with_every_chunk(self) -> Self {
        Self { needs_every_chunk: true, ..self }
    }

    /// The path of a node's file, if it exists. Nodes are named by the data, so none may lead out of the root.
    fn file(&self, node: &str, name: &str) -> Option<PathBuf> {
        let is_within =
            Path::new(node).components().all(|part| matches!(part, Component::Normal(_)));
        let path = self.root.join(node).join(name);
        (is_within && Entry::file_size(&path).is_some()).then_some(path)
    }

    /// A node's JSON file, or `Null` if there is no such file.
    fn json(&self, node: &str, name: &str) -> Result<Value, Error> {
        let Some(path) = self.file(node, name) else { return Ok(Value::Null) };
        let bytes = tallow_files::read_bounded(&path, MAX_METADATA_BYTES)?;
        serde_json::from_slice(&bytes).map_err(|error| match tallow_files::identify(&bytes) {
            Some(kind) if !kind.contains("JSON") => {
                Error::invalid(&path, format!("expected JSON, found {kind}"))
            }
            _ => Error::invalid(&path, error),
        })
    }

    /// A node whose metadata are damaged counts as an array, so that opening it says what is wrong.
    fn is_group_of_version_3(&self, name: &str) -> bool {
        self.json(name, "zarr.json").is_ok_and(|node| node["node_type"] == "group")
    }
}

impl Container for Zarr {
    fn path(&self) -> &Path {
        &self.root
    }

    fn is_group(&self, name: &str) -> bool {
        if self.is_version_3 {
            self.is_group_of_version_3(name)
        } else {
            self.file(name, ".zgroup").is_some()
        }
    }

    fn is_array(&self, name: &str) -> bool {
        if self.is_version_3 {
            self.file(name, "zarr.json").is_some() && !self.is_group_of_version_3(name)
        } else {
            self.file(name, ".zarray").is_some()
        }
    }

    fn members(&self, group: &str) -> Result<Vec<String>, Error> {
        let entries = tallow_files::list(&self.root.join(group))?;
        let names = entries.iter().filter_map(|path| path.file_name()?.to_str());
        let is_node = |name: &&str| {
            <dyn Container>::has(self, &Path::new(group).join(name).to_string_lossy())
        };
        Ok(names.filter(is_node).map(Into::into).collect())
    }

    fn attributes(&self, group: &str) -> Result<Attributes, Error> {
        let attributes = if self.is_version_3 {
            self.json(group, "zarr.json")?.get("attributes").cloned()
        } else {
            Some(self.json(group, ".zattrs")?)
        };
        Ok(attributes.as_ref().and_then(Value::as_object).cloned().unwrap_or_default())
    }

    fn array(&self, name: &str) -> Result<Array, Error> {
        let json = self.json(name, if self.is_version_3 { "zarr.json" } else { ".zarray" })?;
        let metadata = if json.is_null() {
            Err("there is no such array".into())
        } else if self.is_version_3 {
            Metadata::of_version_3(json)
        } else {
            Metadata::of_version_2(json)
        };
        let metadata = metadata.map_err(|cause| <dyn Container>::invalid(self, name, cause))?;
        Ok(storage::open(&self.root, &self.chunks, name, metadata, self.needs_every_chunk))
    }
}
