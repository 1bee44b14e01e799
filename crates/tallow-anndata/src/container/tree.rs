//! What HDF5 and Zarr have in common.

use std::fmt::Display;
use std::path::Path;

use super::Array;
use crate::Error;

/// Texts, lists of texts and lists of whole numbers, as JSON has them.
pub(crate) type Attributes = serde_json::Map<String, serde_json::Value>;

/// A tree of groups and arrays. A name is a path from the root, such as `obs/condition`, and the
/// root's own name is empty.
pub trait Container: Send + Sync {
    /// The file or the folder.
    fn path(&self) -> &Path;

    /// Whether there is a group of this name.
    fn is_group(&self, name: &str) -> bool;

    /// Whether there is an array of this name.
    fn is_array(&self, name: &str) -> bool;

    /// The arrays and groups in a group, sorted.
    fn members(&self, group: &str) -> Result<Vec<String>, Error>;

    /// A group's or an array's attributes.
    fn attributes(&self, name: &str) -> Result<Attributes, Error>;

    /// Opens an array. None of its values is read yet.
    fn array(&self, name: &str) -> Result<Array, Error>;
}

impl dyn Container + '_ {
    pub(crate) fn has(&self, name: &str) -> bool {
        self.is_group(name) || self.is_array(name)
    }

    /// A group's members, or an empty list if there is no such group.
    pub(crate) fn members_if_any(&self, group: &str) -> Result<Vec<String>, Error> {
        if self.is_group(group) { self.members(group) } else { Ok(Vec::new()) }
    }

    /// An error that names the file and the group or array.
    pub(crate) fn invalid(&self, name: &str, cause: impl Display) -> Error {
        Error::invalid(self.path(), format!("{name}: {cause}"))
    }
}
