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
//!
//! # The block order
//!
//! A step has the same samples on any number of ranks, and each rank takes those of its own
//! streams. Where the ranks don't divide `streams`, a few samples of each step go to another rank,
//! which reads them alone, and a warning says so. With more ranks than streams, most samples are
//! read alone. `streams` and the blocks are part of a cursor's fingerprint.
//!
//! A compressed file can only be read from its start, so its blocks stay in order, and only the
//! streams mix it with other files. A stream that begins within a file inflates what comes before,
//! half a file on average: with three times as many files as streams, a rank reads a sixth more
//! than its share. A compressed stream that serves two ranks is inflated by both.
//!
//! Batches that are loaded ahead can keep more windows than `window_bytes` allows, and a compressed
//! file's window is at least four samples. For the block order to read in runs, a source states its
//! `layout` and reads through `row.run()`, which shares what was read between the batches that need
//! it. A dataset that wraps another passes on the step and the layout.
//!
//! # What a cursor's fingerprint covers
//!
//! | Dataset | Which samples there are | Their content |
//! | --- | --- | --- |
//! | Token files | Each file's size and four excerpts of 1 KiB, the same of its index, and the settings that decide the rows. | |
//! | Token shards | Every record's length and checksum. | The name of the feature. |
//! | Scenes | Each training frame's number and position. | Each such frame's rotation, intrinsics and file size, and 4 KiB of about 128 images. |
//! | Cells | The cells, conditions, groups and genes. | The values of 1,024 cells, and their preprocessing. The checksums of its delta cache. |
//!
//! A cursor of version 1 has no part for the content.
//!
//! # Mixes
//!
//! A share is 0 or at least a millionth. The shares are part of the order, so split or concatenate
//! sources before you mix them. The other way round is an error.
//!
//! # Batches on a device
//!
//! `on_device` has a thread copy up to two batches ahead. On CUDA the copies go through 8 MiB of
//! pinned memory on a stream of their own, and so overlap the GPU's work.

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
