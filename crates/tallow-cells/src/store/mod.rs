//! Writes a prepared store: an AnnData in Zarr 3, uncompressed, with notes of its own in
//! `uns/tallow`. `tallow-anndata` reads it.

mod frames;
mod prepare;
mod values;
mod writer;

pub use self::prepare::{Prepared, prepare};
