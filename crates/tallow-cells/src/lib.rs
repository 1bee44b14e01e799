//! Perturbation screens in AnnData files, as batches of pairs: a control cell (the source) and a
//! perturbed cell (the target), on all selected genes or on a random subset of them.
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
//!     println!("{:?}", batch.tgt_cell_data.dim()); // (pairs, genes)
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
//! A matrix that does not fit the config's `memory` is read from the disk, fastest from a store that
//! [`prepare`] has written. [`AnnData`], from `tallow-anndata`, is the reader alone.
//!
//! The feature `candle` adds `batch.to_device(&device)`, and `codecs` adds Zstandard, LZ4 and Blosc,
//! which most Zarr folders need.

mod annotations;
mod attention;
mod batch;
mod census;
mod chained;
mod conditions;
mod config;
mod dataset;
mod error;
mod genes;
mod grammar;
mod group;
mod groups;
mod hold_out;
mod layer;
mod matching;
mod ordered;
mod partition;
mod pool;
mod pools;
mod preprocess;
mod score;
mod screen;
mod selection;
mod split;
mod store;
#[cfg(feature = "candle")]
mod tensors;
mod unpaired;

pub use annotations::Annotations;
pub use attention::{Hdf5Names, import_hdf5};
pub use batch::{CellBatch, GrnBatch};
pub use census::Census;
pub use conditions::Conditions;
pub use config::{BatchGenes, GeneVocabulary, GrnConfig};
pub use dataset::GrnDataset;
pub use error::Error;
pub use group::Group;
pub use hold_out::HoldOut;
pub use ordered::OrderedCells;
pub use preprocess::{HighlyVariable, Total};
pub use score::{ChangeScore, ChangeScorer};
pub use selection::Selection;
pub use split::GrnSplit;
pub use store::{Prepared, prepare};
pub use tallow_anndata::{AnnData, Error as AnnDataError, Expression, Labels, Summary};
pub use tallow_files::Split;
#[cfg(feature = "candle")]
pub use tensors::{AnnotationTensors, CellTensors, GrnTensors};
pub use unpaired::Unpaired;
