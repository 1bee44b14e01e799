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
//!
//! # Errors at opening
//!
//! | Input | What to do |
//! | --- | --- |
//! | Files that share less than half of the genes of the one with the fewest, as when one has symbols and another ids | Name the genes alike, or lower `min_shared_genes`. |
//! | Counts in one file and logarithms in another, or logarithms of two bases | Choose a `layer` that is alike in all. If they are on one scale, set `logarithms`. |
//! | A file that lacks a column which `condition`, `match`, `select_labels` or `hold_out_within` names | Add the column, or leave the file out. |
//! | A folder that is split by name: a screen named for validation or the test (`x_test.h5ad`), a folder `train/`, or only split folders | Give the files or the folder of one split. Or name all files, and hold out by label. |
//! | A file whose `X` is absent or null | Set `layer` to one of those that the error lists. |
//! | MuData (`.h5mu`) | Write one modality as AnnData. The error lists them. |
//! | A Zarr folder that has lost a chunk | Copy it again. |
//!
//! A value that is not finite is an error only where it is used: in a selected gene of a cell that
//! is drawn, or with `normalize_total` in any gene of that cell.
//!
//! # Names of columns and controls
//!
//! A column is matched by default if it has several labels among the selected cells. The whole name
//! must be `cell_line`, `cell_type`, `donor`, `patient` or `individual`, in any letter case and
//! punctuation, with or without `s`, `id`, `name` or `label` after it. So `CellType` and `donor_id`
//! count, and `donor_age` does not.
//!
//! By default the control is `control` or `ctrl` in any letter case. `CTRL` is also a gene: once
//! `control` names a label that cells have, only that and the two in lower case are the control. If
//! a screen has `CTRL` or `Ctrl` and another label that looks like a control, such as `control`,
//! `non-targeting`, `NTC` or `DMSO`, `control` must be set.
//!
//! # Preprocessing
//!
//! - A cell's total is over all genes, whichever are selected.
//! - The median and the variances are over all cells, whichever are selected or held out, so every
//!   split has the same genes. They take one pass when the screen is opened, unless it is a single
//!   store.
//! - Genes whose scores are equal but for rounding, as happens with very few genes, may fall on
//!   either side of the cut.
//! - Without `log1p`, `highly_variable` takes the stored values for logarithms, to the base in
//!   `uns/log1p`. Counts, scaled or not, are then refused.
//!
//! `normalize_total` and `log1p` are refused on values that are logarithms already. Up to 16 evenly
//! spaced cells of each file decide, by the first rule that fits:
//!
//! 1. Whole numbers, or whole multiples of one unit in each cell, are counts, whatever `uns/log1p`
//!    says.
//! 2. `X` is logarithms if the file has `uns/log1p`.
//! 3. Values are logarithms if undoing one of base e, 2 or 10 gives such multiples, or gives every
//!    cell the same sum.
//!
//! Any other values are taken as they are. `logarithms = true` or `false` overrides all this.
//!
//! # A prepared store
//!
//! - It gives the same batches as its source under any settings, and takes its cursors. Cells keep
//!   the source's numbers.
//! - It holds one layer, which it gives unless another is asked for, all of `obs`, the first file's
//!   `var`, and `obsm` (`--obsm` and `--no-obsm` choose). What it cannot copy is named.
//! - Cells lie by condition and group, so a batch reads few stretches of the disk. Counts take one
//!   or two bytes, and other values are `f32`, as batches have them.
//! - It has the median and the genes' variances, so no job takes a pass for them.
//! - Every cell has a checksum, verified at each read. `cells info` verifies the whole matrix.
//! - It is Zarr, which `anndata.read_zarr` opens. There, nullable and categorical numbers are text,
//!   and categories have no order.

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
