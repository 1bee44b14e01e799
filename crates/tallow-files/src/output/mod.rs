//! The one way to write an output. It appears whole or not at all, replaces only an earlier output
//! of its own kind, and has one writer at a time.
//!
//! | An output that is | Is written through |
//! | --- | --- |
//! | One file | [`AtomicFile`], after [`check_replaceable`] |
//! | A folder | [`FolderSite`] |
//! | Some entries of a folder that may hold others | [`FileSet`] |

mod atomic;
mod file_set;
mod folder_site;
mod place;

pub use atomic::{AtomicFile, write_atomically};
pub use file_set::FileSet;
pub use folder_site::FolderSite;
pub use place::{check_apart, check_replaceable};
