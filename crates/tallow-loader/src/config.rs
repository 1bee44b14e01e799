use std::str::FromStr;

use derive_setters::Setters;
use serde::{Deserialize, Deserializer, Serialize};

use crate::Shard;
use crate::size::deserialize_size;

const MOST_THREADS: usize = 16;

/// How a dataset is cut into batches and loaded. Every dataset's config holds one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Setters)]
#[setters(prefix = "with_", strip_option)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LoaderConfig {
    /// Samples in a batch, on each rank. Default 32.
    pub batch_size: usize,
    /// Decides the order and every random choice. Default 42.
    pub seed: u64,
    /// Whether each epoch has its own random order. Default true.
    pub shuffle: bool,
    /// What kind of order that is. Default: blocks from object storage, and else the full shuffle.
    pub order: Order,
    /// The block order's streams. Best a multiple of the number of ranks. Default 64.
    pub streams: usize,
    /// The most stored bytes that the block order holds, over all ranks. Default 256 MiB.
    #[serde(deserialize_with = "deserialize_size")]
    pub window_bytes: u64,
    /// Whether samples that don't fill an epoch's last step are kept, in a step completed with
    /// filler rows. Default false.
    pub keep_remainder: bool,
    /// This process's part of each step. Default: all of it.
    #[serde(skip)]
    pub shard: Shard,
    /// Worker threads. Default 0: one per core, up to 16; from object storage, 16.
    pub threads: usize,
    /// The most batches loaded ahead of the caller. Default 0: four a thread, unless the dataset
    /// says otherwise.
    pub prefetch: usize,
}

impl Default for LoaderConfig {
    fn default() -> Self {
        Self {
            batch_size: 32,
            seed: 42,
            shuffle: true,
            order: Order::Auto,
            streams: 64,
            window_bytes: 256 << 20,
            keep_remainder: false,
            shard: Shard::default(),
            threads: 0,
            prefetch: 0,
        }
    }
}

impl LoaderConfig {
    /// The number of worker threads, with the default worked out.
    pub fn worker_threads(&self) -> usize {
        match self.threads {
            0 => std::thread::available_parallelism()
                .map_or(1, |cores| cores.get().min(MOST_THREADS)),
            threads => threads,
        }
    }

    /// With the defaults that depend on where the data are worked out. A worker that waits for the
    /// network needs no core.
    pub fn for_storage(self, is_remote: bool) -> Self {
        let threads = if is_remote && self.threads == 0 { MOST_THREADS } else { self.threads };
        Self { order: self.order.for_storage(is_remote), threads, ..self }
    }

    /// The most batches loaded ahead, with the default worked out.
    pub fn prefetch_depth(&self) -> usize {
        if self.prefetch == 0 { 4 * self.worker_threads() } else { self.prefetch }
    }

    /// The settings for held-out data: each sample comes once, in order.
    pub fn for_held_out(self) -> Self {
        Self { shuffle: false, keep_remainder: true, ..self }
    }

    /// For `#[serde(flatten, deserialize_with = …)]` in a dataset's config. Serde's own errors do
    /// not say which of a flattened struct's keys was wrong.
    pub fn deserialize_flat<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde_path_to_error::deserialize(deserializer).map_err(serde::de::Error::custom)
    }
}

/// How an epoch goes through the samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Order {
    /// `Blocks` for data in object storage, and else `Full`.
    #[default]
    Auto,
    /// Any sample may come anywhere. It mixes best, and reads each sample alone.
    Full,
    /// Blocks of neighbours are shuffled, and samples within windows of a few blocks. Each rank
    /// reads about its share of the bytes, in long runs.
    Blocks,
}

impl Order {
    /// `Full` or `Blocks`.
    pub fn for_storage(self, is_remote: bool) -> Self {
        match self {
            Self::Auto if is_remote => Self::Blocks,
            Self::Auto => Self::Full,
            chosen => chosen,
        }
    }
}

impl FromStr for Order {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "auto" => Ok(Self::Auto),
            "full" => Ok(Self::Full),
            "blocks" => Ok(Self::Blocks),
            _ => Err(format!("{text:?} is not auto, full or blocks")),
        }
    }
}
