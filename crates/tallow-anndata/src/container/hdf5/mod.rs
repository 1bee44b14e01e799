//! An HDF5 file as a [`Container`]. Errors name the file and the dataset, a panic is an error,
//! and no size that a file claims is allocated unless the file could hold it.

mod chunks;
mod datatype;
mod guard;
mod heap;
mod storage;

use std::path::Path;
use std::sync::Arc;

use hdf5_pure::{AttrValue, File, FormatError};
use serde_json::{Value, json};
use tallow_files::{Entry, StoredFile};

use self::guard::guarded;
use super::{Array, Attributes, Container};
use crate::Error;

/// An open HDF5 file.
pub struct Hdf5 {
    stored: Arc<StoredFile>,
    file: File,
}

/// Lets the HDF5 library read through our storage.
struct Source(Arc<StoredFile>);

impl hdf5_pure::Source for Source {
    fn len(&self) -> u64 {
        self.0.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<(), FormatError> {
        let end = offset.saturating_add(buffer.len() as u64);
        if end > self.len() {
            return Err(FormatError::UnexpectedEof {
                expected: end as usize,
                available: self.len() as usize,
            });
        }
        self.0.read_at(offset, buffer).map_err(|cause| FormatError::Source(cause.to_string()))
    }
}

impl Hdf5 {
    /// Opens a file. If it is not HDF5, the error says what it is.
    pub fn open(path: &Path) -> Result<Self, Error> {
        if Entry::at(path)? == Entry::Folder {
            return Err(Error::invalid(path, "expected an HDF5 file, found a folder"));
        }
        let explain = |cause| match tallow_files::identify_file(path) {
            Some(kind) if !kind.contains("HDF5") => format!("expected an HDF5 file, found {kind}"),
            _ => format!("cannot be read as HDF5: {cause}"),
        };
        let stored = Arc::new(StoredFile::among_many(path)?);
        let file = guarded(|| File::from_source(Source(Arc::clone(&stored))))
            .map_err(|cause| Error::invalid(path, explain(cause)))?;
        Ok(Self { stored, file })
    }

    fn invalid(&self, name: &str, cause: String) -> Error {
        <dyn Container>::invalid(self, if name.is_empty() { "/" } else { name }, cause)
    }

    fn group(&self, name: &str) -> Result<hdf5_pure::Group, hdf5_pure::Error> {
        if name.is_empty() { Ok(self.file.root()) } else { self.file.group(name) }
    }
}

impl Container for Hdf5 {
    fn path(&self) -> &Path {
        self.stored.path()
    }

    fn is_group(&self, name: &str) -> bool {
        guarded(|| self.group(name)).is_ok()
    }

    fn is_array(&self, name: &str) -> bool {
        guarded(|| self.file.dataset(name)).is_ok()
    }

    fn members(&self, name: &str) -> Result<Vec<String>, Error> {
        let members = guarded(|| {
            let group = self.group(name)?;
            Ok([group.datasets()?, group.groups()?].concat())
        });
        let mut members = members.map_err(|cause| self.invalid(name, cause))?;
        members.sort();
        Ok(members)
    }

    fn attributes(&self, name: &str) -> Result<Attributes, Error> {
        let all = guarded(|| match self.group(name) {
            Ok(group) => group.attrs(),
            Err(_) => self.file.dataset(name)?.attrs(),
        });
        let all = all.map_err(|cause| self.invalid(name, cause))?;
        Ok(all.into_iter().map(|(key, value)| (key, json_of(&value))).collect())
    }

    fn array(&self, name: &str) -> Result<Array, Error> {
        storage::open(&self.file, &self.stored, name).map_err(|cause| self.invalid(name, cause))
    }
}

/// An attribute as a text, a list of texts or a list of whole numbers. The library does not tell a
/// text from a list of one text, so both become a text.
fn json_of(value: &AttrValue) -> Value {
    if let Some(text) = value.as_str() {
        return text.into();
    }
    match value.as_strings() {
        Some(texts) => json!(texts),
        None => json!(value.to_u64s()),
    }
}
