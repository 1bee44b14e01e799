//! Sources of single samples, and their combinations.

mod batched;
mod concat;
mod contract;
mod map;
mod picks;
mod samples;
mod subset;

pub use self::batched::{Batch, BatchError, Batched};
pub use self::contract::{Source, SourceError};
pub use self::samples::Samples;
