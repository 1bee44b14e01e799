use std::ops::RangeBounds;
use std::sync::Arc;

use crate::{Batches, Dataset, Error, LoaderConfig, Mapped, Order, Plan, Step};

const MAX_THREADS: usize = 1024;
const MAX_PREFETCH: usize = 1 << 16;

/// A dataset with its [`Plan`]: the source of any number of independent iterators.
#[derive(Debug)]
pub struct Loader<D> {
    dataset: Arc<D>,
    config: LoaderConfig,
    plan: Plan,
}

impl<D: Dataset> Loader<D> {
    /// Fails if a setting is out of range, or the dataset is too small for one step.
    pub fn new(dataset: D, config: LoaderConfig) -> Result<Self, Error> {
        let loader = Self::sharing(Arc::new(dataset), config)?;
        warn_of_uneven_streams(&loader.config);
        Ok(loader)
    }

    /// Another loader on the same open dataset.
    pub fn with_config(&self, config: LoaderConfig) -> Result<Self, Error> {
        Self::sharing(Arc::clone(&self.dataset), config)
    }

    fn sharing(dataset: Arc<D>, config: LoaderConfig) -> Result<Self, Error> {
        let config = config.for_storage(dataset.is_remote());
        for (setting, value, most) in
            [("threads", config.threads, MAX_THREADS), ("prefetch", config.prefetch, MAX_PREFETCH)]
        {
            if value > most {
                let problem = format!("must be at most {most}, not {value}");
                return Err(Error::BadSetting { setting, problem });
            }
        }
        let plan = Plan::of_dataset(&*dataset, &config)?;
        Ok(Self { plan, dataset, config })
    }

    /// Changes each batch on the workers. For random choices, use the step's rows' generators.
    pub fn map<B: Send + 'static>(
        self,
        change: impl Fn(D::Batch, &Step) -> Result<B, D::Error> + Send + Sync + 'static,
    ) -> Loader<Mapped<D, B>> {
        let dataset = Arc::new(Mapped { inner: self.dataset, change: Box::new(change) });
        Loader { dataset, config: self.config, plan: self.plan }
    }

    /// The batches of one epoch.
    pub fn epoch(&self, epoch: u64) -> Batches<D> {
        self.epochs(epoch..=epoch)
    }

    /// The batches of a range of epochs, prefetched across their borders. `..` has no end.
    pub fn epochs(&self, epochs: impl RangeBounds<u64>) -> Batches<D> {
        Batches::new(Arc::clone(&self.dataset), self.plan.epochs(epochs), &self.config)
    }

    /// The exact number of batches in an epoch, the same on every rank. With buckets it is
    /// that of epoch 0: see [`Plan::steps_in`].
    pub fn steps_per_epoch(&self) -> u64 {
        self.plan.steps_in(0)
    }

    /// The steps without their data, and the count of dropped samples.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The dataset.
    pub fn dataset(&self) -> &D {
        &self.dataset
    }

    /// The settings.
    pub fn config(&self) -> &LoaderConfig {
        &self.config
    }
}

fn warn_of_uneven_streams(&LoaderConfig { order, streams, shard, .. }: &LoaderConfig) {
    let ranks = shard.world_size();
    if order == Order::Blocks && !streams.is_multiple_of(ranks) {
        log::warn!(
            "{ranks} ranks do not divide the block order's {streams} streams, so some read more than \
             their share; the batches are still right, and a new run can set `streams` to a multiple"
        );
    }
}

impl<D> Clone for Loader<D> {
    fn clone(&self) -> Self {
        let dataset = Arc::clone(&self.dataset);
        Self { dataset, config: self.config.clone(), plan: self.plan.clone() }
    }
}
