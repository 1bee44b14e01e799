//! From SGF to batches.

#[cfg(feature = "archives")]
mod archives;
mod dataset;
mod pack;
mod sgf;
mod shards;
