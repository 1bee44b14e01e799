//! Reads AnnData from version 0.6 on, in `.h5ad` files or Zarr folders, with no HDF5 library.
//!
//! [`AnnData`] opens one file, or joins several on the genes that they share. It gives the columns
//! of `obs` as [`Labels`], and `X`, a layer or `raw` as an [`Expression`] of sparse rows, whether the
//! file has it dense, as CSR or as CSC.
//!
//! ```no_run
//! use tallow_anndata::AnnData;
//!
//! let data = AnnData::open("data/pbmc.h5ad")?;
//! println!("{:?}", data.labels("cell_type")?.counts());
//!
//! let counts = data.expression(Some("counts"))?;
//! for (gene, count) in counts.row(0) {
//!     println!("{} has {count} of {}", data.cell_name(0), data.gene_names()[gene as usize]);
//! }
//! # Ok::<(), tallow_anndata::Error>(())
//! ```
//!
//! The feature `codecs` adds Zstandard, LZ4 and Blosc, which most Zarr folders need. With `remote`,
//! a path may be a URL.
//!
//! # Missing Zarr chunks
//!
//! Zarr writes no file for a chunk that is all its fill value, so a lost file reads as zeros.
//! Opening lists the files of each array that is used, and refuses a missing chunk or shard where
//! the fill is implausible:
//!
//! | Array | A missing chunk is an error if |
//! | --- | --- |
//! | Names of cells or genes, categories | Names would be blank or repeat. |
//! | A sparse matrix | A row would repeat one index, several stored values would be zero, or `indptr` would empty several rows. |
//! | A dense matrix | Several cells would have no values at all, or the cells on both sides of the chunk have values in its genes. |
//! | A column of `obs` | A category would have no cell, or the chunk's one label would lie among shuffled labels or cut another label's run in two. |
//!
//! `empty_chunks = true` (`--empty-chunks`) accepts all but the first. A lost chunk that could have
//! been empty, such as one of rarely expressed genes, cannot be told from one that was. Of a dense
//! matrix with more than 32 separate gaps, the neighbours of 32 are read. A prepared screen writes
//! every chunk, so there any loss is an error.

mod alignment;
mod anndata;
mod column;
mod container;
mod error;
mod file;
mod find;
mod frame;
mod joined;
mod labels;
mod lost_chunks;
mod matrix;
mod names;
mod store;
mod stored_frame;

pub use anndata::AnnData;
pub use error::Error;
pub use labels::Labels;
pub use matrix::{Expression, Summary};

/// What `tallow-cells` builds its batches and stores on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::container::{Array, Container, Hdf5};
    pub use crate::error::listed;
    pub use crate::joined::StoredColumn;
    pub use crate::labels::as_integer;
    pub use crate::matrix::{Budget, Line, Matrix, Picker};
    pub use crate::store::{FORMAT, MARK, Manifest, NOTES, is_safe_name, own_files, row_checksum};
    pub use crate::stored_frame::StoredFrame;
}
