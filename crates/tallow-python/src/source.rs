//! Loaders and their batches with the dataset's type erased, since a Python class cannot be generic.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use pyo3::PyResult;
use tallow_loader::{Batches, Cursor, Dataset, Error, Loader, LoaderConfig, Plan, Shard};

use crate::dicts::IntoDict;
use crate::errors::{Failure, OrRaise};

/// The end of epochs that have none.
pub(crate) const ENDLESS: u64 = u64::MAX;

pub(crate) trait Source: Send + Sync {
    /// No thread starts before the first batch is asked for.
    fn stream(&self, epochs: Range<u64>) -> Box<dyn Stream>;

    fn resumed(&self, epochs: Range<u64>, cursor: &Cursor) -> Result<Box<dyn Stream>, Error>;

    fn with_shard(&self, shard: Shard) -> Result<Arc<dyn Source>, Error>;

    fn plan(&self) -> &Plan;

    fn config(&self) -> &LoaderConfig;

    fn start_of(&self, epoch: u64) -> Cursor {
        self.plan().epochs(epoch..).cursor()
    }

    /// Only buckets make them differ.
    fn has_equal_epochs(&self) -> bool;
}

/// As [`Batches`].
pub(crate) trait Stream: Send {
    fn wait(&mut self, timeout: Duration) -> bool;

    fn take(&mut self) -> PyResult<Option<Box<dyn IntoDict>>>;

    fn cursor(&self) -> Cursor;

    fn waited(&self) -> Duration;
}

impl<D: Dataset<Batch: IntoDict, Error: Failure>> Source for Loader<D> {
    fn stream(&self, epochs: Range<u64>) -> Box<dyn Stream> {
        Box::new(self.epochs(epochs))
    }

    fn resumed(&self, epochs: Range<u64>, cursor: &Cursor) -> Result<Box<dyn Stream>, Error> {
        Ok(Box::new(self.epochs(epochs).resume(cursor)?))
    }

    fn with_shard(&self, shard: Shard) -> Result<Arc<dyn Source>, Error> {
        Ok(Arc::new(self.with_config(self.config().clone().with_shard(shard))?))
    }

    fn plan(&self) -> &Plan {
        self.plan()
    }

    fn config(&self) -> &LoaderConfig {
        self.config()
    }

    fn has_equal_epochs(&self) -> bool {
        self.dataset().buckets().len() <= 1
    }
}

impl<D: Dataset<Batch: IntoDict, Error: Failure>> Stream for Batches<D> {
    fn wait(&mut self, timeout: Duration) -> bool {
        self.wait(timeout)
    }

    fn take(&mut self) -> PyResult<Option<Box<dyn IntoDict>>> {
        Ok(self.next().transpose().or_raise()?.map(|batch| Box::new(batch) as _))
    }

    fn cursor(&self) -> Cursor {
        self.cursor()
    }

    fn waited(&self) -> Duration {
        self.waited()
    }
}
