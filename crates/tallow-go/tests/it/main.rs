//! From SGF to batches.

mod dataset;
mod pack;
mod sgf;
