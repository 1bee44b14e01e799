//! A cache of each cell's sparse genes × genes attention, and statistics of how it differs between
//! two cells, computed without the dense matrix.
//!
//! ```
//! use ndarray::array;
//! use tallow_delta::{DeltaCache, DeltaWriter, WriterConfig};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("attention.delta");
//! let mut writer = DeltaWriter::create(&path, 2, WriterConfig::default())?;
//! writer.add_dense("control", array![[1.0, 0.0], [0.5, 0.5]].view())?;
//! writer.add_dense("treated", array![[0.0, 0.0], [0.5, 0.5]].view())?;
//! writer.finish()?;
//!
//! let stats = DeltaCache::open(&path)?.row_stats(&["control"], &["treated"], &[0, 1])?;
//! let [mean, std, max, min] = [0, 1, 2, 3].map(|which| stats[(0, 0, which)]);
//! assert_eq!([mean, std, max, min], [-0.5, 0.5f32.sqrt(), 0.0, -1.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(target_endian = "big")]
compile_error!("a cache is used where it is mapped, and its numbers are little-endian");

mod cache;
mod directory;
mod error;
mod import;
mod kernel;
mod matrix;
mod npy;
mod rows;
mod sorter;
mod writer;

pub use cache::DeltaCache;
pub use directory::Precision;
pub use error::Error;
pub use import::{TopKArrays, import, import_npy};
pub use writer::{CellWriter, DeltaWriter, WriterConfig};
