//! The screen that is checked.

use anyhow::{Context, Result};
use tallow_cells::{GrnBatch, GrnConfig, GrnDataset};

/// The most genes in a batch that the check trains on, or fills a cache for.
pub(super) const MOST_GENES: usize = 256;

/// A dataset with the settings that it was opened with.
pub(super) struct Screen {
    pub(super) dataset: GrnDataset,
    pub(super) config: GrnConfig,
}

impl Screen {
    /// The same data under changed settings.
    pub(super) fn changed(&self, change: impl FnOnce(&mut GrnConfig)) -> Result<Self> {
        let mut config = self.config.clone();
        change(&mut config);
        Ok(Self { dataset: self.dataset.with_config(config.clone())?, config })
    }

    pub(super) fn first_batch(&self) -> Result<GrnBatch> {
        Ok(self.dataset.train()?.epoch(0).next().context("there is no batch")??)
    }
}
