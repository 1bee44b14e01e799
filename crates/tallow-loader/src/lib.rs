//! Which samples go into which step on which rank, and ordered prefetch. Knows no file format.
//!
//! A batch is a pure function of the data, the seed, the cursor and the shard: threads, timing
//! and prefetch depth never change it. An epoch is one order for any number of ranks, so a
//! [`Cursor`] saved on two ranks resumes on three with no sample repeated or skipped.
//!
//! ```
//! use tallow_loader::{LoaderConfig, Samples};
//!
//! let squares = Samples::from_fn(1000, 1, |row| Ok(row.index * row.index));
//! let noisy = squares.map(|square, rng| Ok(square as f64 + rng.normal()));
//! let loader = noisy.loader(LoaderConfig::default().with_batch_size(50))?;
//! assert_eq!(loader.steps_per_epoch(), 20);
//!
//! let mut batches = loader.epochs(0..3);
//! batches.next().transpose()?;
//! let mut resumed = loader.epochs(0..3).resume(&batches.cursor())?;
//! assert_eq!(resumed.next().transpose()?, batches.next().transpose()?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Implement [`Source`] for data that come a sample at a time, and [`Samples`] combines them.
//! Implement [`Dataset`] to build whole batches yourself. The feature `candle` adds
//! `Batches::on_device` and `to_tensor`.

mod batches;
mod config;
mod cursor;
mod dataset;
#[cfg(feature = "candle")]
mod device;
mod embed;
mod error;
mod fingerprint;
mod fork;
mod in_use;
mod launcher;
mod layout;
mod loader;
mod mapped;
mod order;
mod permutation;
mod plan;
mod prefetch;
mod rng;
mod run;
mod shard;
mod size;
mod source;
mod step;

pub use batches::Batches;
pub use config::{LoaderConfig, Order};
pub use cursor::Cursor;
pub use dataset::Dataset;
#[cfg(feature = "candle")]
pub use device::{DeviceBatches, OnDevice, ToDevice, Upload, to_tensor};
pub use error::Error;
pub use fingerprint::Fingerprint;
pub use layout::Layout;
pub use loader::Loader;
pub use mapped::Mapped;
pub use permutation::Permutation;
pub use plan::{Plan, Steps};
pub use rng::Rng;
pub use run::Run;
pub use shard::Shard;
pub use source::{Batch, BatchError, Batched, Samples, Source, SourceError};
pub use step::{Row, Step};

// For Tallow's own datasets. Any release may change these.
#[doc(hidden)]
pub use {
    fork::{fork_safe, opening},
    in_use::fingerprints_in_use,
    size::{deserialize_optional_size, deserialize_size, parse_size},
};
