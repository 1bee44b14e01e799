//! Perturbation screens in AnnData files, as batches of pairs: a control cell (the source) and a
//! perturbed cell (the target), on a random subset of the genes.
//!
//! ```no_run
//! use tallow_cells::{GrnConfig, GrnDataset, Selection};
//!
//! let config = GrnConfig::default()
//!     .with_delta("data/attention.delta") // optional: gives `z_stats`
//!     .with_hold_out(Selection::Share(0.3));
//! let screen = GrnDataset::open("data/screen.h5ad", config)?;
//! for batch in screen.train()?.epochs(0..3) {
//!     let batch = batch?;
//!     println!("{:?}", batch.tgt_cell_data.dim()); // (pairs, genes of the subset)
//! }
//! # Ok::<(), tallow_cells::Error>(())
//! ```
//!
//! Labels that mean the same are one condition:
//!
//! ```
//! let conditions = tallow_cells::Conditions::new(["ctrl", "B+A", "A+B", "A+ctrl", "A"], None, "+");
//! assert_eq!(conditions.unwrap().parts(), ["A", "B", "ctrl"]);
//! ```
//!
//! [`AnnData`] is the reader alone. The feature `candle` adds `batch.to_device(&device)`.

mod anndata;
mod attention;
mod batch;
mod census;
mod conditions;
mod config;
mod dataset;
mod error;
mod genes;
mod hdf5;
mod pools;
mod selection;
#[cfg(feature = "candle")]
mod tensors;

pub use anndata::{AnnData, Expression, Labels};
pub use attention::{Hdf5Names, import_hdf5};
pub use batch::GrnBatch;
pub use census::Census;
pub use conditions::Conditions;
pub use config::{GeneVocabulary, GrnConfig};
pub use dataset::{GrnDataset, GrnSplit};
pub use error::Error;
pub use selection::Selection;
#[cfg(feature = "candle")]
pub use tensors::GrnTensors;
