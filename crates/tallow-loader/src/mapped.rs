use std::fmt;
use std::sync::Arc;

use crate::{Dataset, Layout, Step};

type Change<D, B> =
    dyn Fn(<D as Dataset>::Batch, &Step) -> Result<B, <D as Dataset>::Error> + Send + Sync;

/// A dataset whose batches are changed: see [`Loader::map`](crate::Loader::map).
pub struct Mapped<D: Dataset, B> {
    pub(crate) inner: Arc<D>,
    pub(crate) change: Box<Change<D, B>>,
}

impl<D: Dataset, B: Send + 'static> Dataset for Mapped<D, B> {
    type Batch = B;
    type Error = D::Error;

    fn samples(&self) -> u64 {
        self.inner.samples()
    }

    fn fingerprint(&self) -> u64 {
        self.inner.fingerprint()
    }

    fn content_fingerprint(&self) -> Option<u64> {
        self.inner.content_fingerprint()
    }

    fn cache_fingerprint(&self) -> Option<u64> {
        self.inner.cache_fingerprint()
    }

    fn learnt_ids(&self) -> Option<&'static str> {
        self.inner.learnt_ids()
    }

    fn first_fingerprint(&self) -> Option<u64> {
        self.inner.first_fingerprint()
    }

    fn load(&self, step: &Step) -> Result<B, D::Error> {
        (self.change)(self.inner.load(step)?, step)
    }

    fn buckets(&self) -> Vec<(usize, f64)> {
        self.inner.buckets()
    }

    fn is_remote(&self) -> bool {
        self.inner.is_remote()
    }

    fn layout(&self) -> Layout<'_> {
        self.inner.layout()
    }
}

impl<D: Dataset, B> fmt::Debug for Mapped<D, B> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Mapped").finish_non_exhaustive()
    }
}
