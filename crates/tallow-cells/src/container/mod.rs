//! HDF5 files and Zarr folders behind one face: a tree of groups and arrays. It knows no AnnData.

mod array;
#[cfg(feature = "codecs")]
mod blosc;
mod codec;
mod element;
mod fetch;
mod grid;
mod hdf5;
mod records;
mod zarr;

use std::fmt::Display;
use std::path::Path;

use tallow_files::Entry;

pub(crate) use self::array::Array;
pub(crate) use self::element::Element;
pub(crate) use self::fetch::Access;
pub(crate) use self::hdf5::Hdf5;
pub(crate) use self::zarr::Zarr;
use crate::Error;

/// Texts, lists of texts and lists of whole numbers, as JSON has them.
pub(crate) type Attributes = serde_json::Map<String, serde_json::Value>;

/// A name is a path from the root, such as `obs/condition`. The root's is empty.
pub(crate) trait Container: Send + Sync {
    fn path(&self) -> &Path;

    fn is_group(&self, name: &str) -> bool;

    fn is_array(&self, name: &str) -> bool;

    /// The arrays and groups in a group, sorted.
    fn members(&self, group: &str) -> Result<Vec<String>, Error>;

    fn attributes(&self, group: &str) -> Result<Attributes, Error>;

    fn array(&self, name: &str) -> Result<Array, Error>;
}

impl dyn Container + '_ {
    pub(crate) fn has(&self, name: &str) -> bool {
        self.is_group(name) || self.is_array(name)
    }

    /// None where there is no such group.
    pub(crate) fn members_if_any(&self, group: &str) -> Result<Vec<String>, Error> {
        if self.is_group(group) { self.members(group) } else { Ok(Vec::new()) }
    }

    pub(crate) fn invalid(&self, name: &str, cause: impl Display) -> Error {
        Error::invalid(self.path(), format!("{name}: {cause}"))
    }
}

/// A folder is Zarr, and a file HDF5.
pub(crate) fn open(path: &Path) -> Result<Box<dyn Container>, Error> {
    Ok(match Entry::at(path)? {
        Entry::Folder => Box::new(Zarr::open(path)?),
        _ => Box::new(Hdf5::open(path)?),
    })
}
