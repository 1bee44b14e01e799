//! Which samples go into which step on which rank, and ordered prefetch. Knows no file format.
//!
//! A batch is a pure function of the data, the seed, the cursor and the shard: threads, timing
//! and prefetch depth never change it. An epoch is one order for any number of ranks, so a
//! [`Cursor`] saved on two ranks resumes on three with no sample repeated or skipped.
//!
//! ```
//! use tallow_loader::{Dataset, Error, Loader, LoaderConfig, Step};
//!
//! struct Squares;
//!
//! impl Dataset for Squares {
//!     type Batch = Vec<u64>;
//!     type Error = Error;
//!
//!     fn samples(&self) -> u64 {
//!         1000
//!     }
//!     fn fingerprint(&self) -> u64 {
//!         1
//!     }
//!     fn load(&self, step: &Step) -> Result<Vec<u64>, Error> {
//!         Ok(step.rows().map(|row| row.index * row.index).collect())
//!     }
//! }
//!
//! let loader = Loader::new(Squares, LoaderConfig::default())?;
//! assert_eq!(loader.steps_per_epoch(), 31);
//!
//! let mut batches = loader.epochs(0..3);
//! batches.next().transpose()?;
//! let mut resumed = loader.epochs(0..3).resume(&batches.cursor())?;
//! assert_eq!(resumed.next().transpose()?, batches.next().transpose()?);
//! # Ok::<(), Error>(())
//! ```

mod batches;
mod config;
mod cursor;
mod dataset;
mod error;
mod fingerprint;
mod loader;
mod permutation;
mod plan;
mod prefetch;
mod rng;
mod shard;
mod step;

pub use batches::Batches;
pub use config::LoaderConfig;
pub use cursor::Cursor;
pub use dataset::{Dataset, Job};
pub use error::Error;
pub use fingerprint::Fingerprint;
pub use loader::Loader;
pub use permutation::Permutation;
pub use plan::{Plan, Steps};
pub use rng::Rng;
pub use shard::Shard;
pub use step::{Row, Step};
