//! HDF5 files and Zarr folders behind one interface, a tree of groups and arrays. Nothing here
//! knows AnnData.

mod array;
#[cfg(feature = "codecs")]
mod blosc;
#[cfg(feature = "codecs")]
mod blosc_frame;
mod buffer;
mod codec;
mod element;
mod fetch;
mod grid;
mod hdf5;
#[cfg(feature = "codecs")]
mod lz4;
mod maps;
mod records;
mod storage;
mod tree;
mod zarr;

use std::path::Path;

use tallow_files::Entry;

pub use self::array::Array;
pub(crate) use self::element::Element;
pub(crate) use self::fetch::Access;
pub use self::hdf5::Hdf5;
pub(crate) use self::storage::Gap;
pub(crate) use self::tree::Attributes;
pub use self::tree::Container;
pub(crate) use self::zarr::Zarr;
use crate::Error;

/// Opens a folder as Zarr, and a file as HDF5.
pub(crate) fn open(path: &Path) -> Result<Box<dyn Container>, Error> {
    Ok(match Entry::at(path)? {
        Entry::Folder => Box::new(Zarr::open(path)?),
        _ => Box::new(Hdf5::open(path)?),
    })
}
