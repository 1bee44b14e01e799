use serde::{Deserialize, Serialize};

use crate::Shard;

/// How a dataset is cut into batches and loaded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LoaderConfig {
    /// Samples in a batch, on each rank. Default 32.
    pub batch_size: usize,
    /// Decides the order and every random choice. Default 42.
    pub seed: u64,
    /// Whether each epoch has its own random order. Default true.
    pub shuffle: bool,
    /// Whether samples that don't fill an epoch's last step are kept, in a step completed with
    /// filler rows. Default false.
    pub keep_remainder: bool,
    /// This process's part of each step. Default: all of it.
    #[serde(skip)]
    pub shard: Shard,
    /// Worker threads. Default 0: one a core, up to 16.
    pub threads: usize,
    /// The most batches loaded ahead of the caller. Default 0: four a thread.
    pub prefetch: usize,
}

impl Default for LoaderConfig {
    fn default() -> Self {
        Self {
            batch_size: 32,
            seed: 42,
            shuffle: true,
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
            0 => std::thread::available_parallelism().map_or(1, |cores| cores.get().min(16)),
            threads => threads,
        }
    }

    /// The most batches loaded ahead, with the default worked out.
    pub fn prefetch_depth(&self) -> usize {
        if self.prefetch == 0 { 4 * self.worker_threads() } else { self.prefetch }
    }
}
