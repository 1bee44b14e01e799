//! Where each record of a shard is, and the files that keep that (see `lib.rs`).

mod cache;
mod file;
mod records;
mod shipped;
mod signature;

pub use self::cache::IndexCache;
pub(crate) use self::records::{Entry, Index};
pub use self::shipped::ShippedIndex;
pub(crate) use self::shipped::find_shipped;
pub(crate) use self::signature::{Signature, Wanted};
