use std::sync::Arc;

use crate::{Error, Layout, Step};

/// Data that a [`Loader`](crate::Loader) can shuffle, shard, resume and prefetch, and that builds
/// whole batches. For data that come a sample at a time, [`Source`](crate::Source) is simpler.
pub trait Dataset: Send + Sync + 'static {
    /// What one rank gets in one step.
    type Batch: Send + 'static;
    /// Why a batch could not be loaded. `Box<dyn Error + Send + Sync>` and `anyhow::Error` fit.
    type Error: From<Error> + Send + 'static;

    /// The number of places in an epoch.
    fn samples(&self) -> u64;

    /// A hash of the data, and of any setting that decides their order, so that a cursor is
    /// refused on other data. Leave out paths and file times: a moved copy is the same data.
    fn fingerprint(&self) -> u64;

    /// A hash of the samples' values, or of some of them, where [`fingerprint`](Self::fingerprint)
    /// covers only which samples there are. A cursor that was saved with another is refused, unless
    /// it is told to [ignore that](crate::Cursor::ignoring_content). By default there is none.
    fn content_fingerprint(&self) -> Option<u64> {
        None
    }

    /// Where the first release would have found other samples in the same files, how to get those
    /// back. The refusal of that release's cursors says so. By default there is nothing to say.
    fn upgrade_step(&self) -> Option<String> {
        None
    }

    /// What [`fingerprint`](Self::fingerprint) was in the first release, where that differs. It is
    /// asked for only to resume that release's cursor, so it may take a pass over the data.
    fn first_fingerprint(&self) -> Option<u64> {
        None
    }

    /// The batch for a step, which must depend on nothing but the data and the step.
    ///
    /// It runs on the loader's own rayon pool, so `par_iter` inside it uses the loader's threads
    /// and never competes with a model for the global pool.
    fn load(&self, step: &Step) -> Result<Self::Batch, Self::Error>;

    /// Batch sizes with their weights, for data whose batches vary in size; see
    /// [`Plan::with_buckets`](crate::Plan::with_buckets). By default there are none, and the
    /// config's batch size holds.
    fn buckets(&self) -> Vec<(usize, f64)> {
        Vec::new()
    }

    /// Whether any of the data are in object storage, which changes [some defaults](crate::LoaderConfig::for_storage).
    fn is_remote(&self) -> bool {
        false
    }

    /// How the samples lie in storage, for the block order.
    fn layout(&self) -> Layout<'_> {
        Layout::default()
    }

    /// For data that can only be read in sequence, where [runs](crate::Row::run) don't do. Each iterator asks for one function, and calls
    /// it on its steps in order, on the caller's thread: it can keep state, such as an open
    /// stream, and should leave slow work to the job. By default a job calls [`load`](Self::load).
    fn jobs(self: Arc<Self>) -> impl FnMut(Step) -> Job<Self> + Send + 'static {
        move |step| {
            let dataset = Arc::clone(&self);
            Box::new(move || dataset.load(&step))
        }
    }
}

/// The work of loading one batch, to be run on a worker thread.
pub type Job<D> = Box<dyn FnOnce() -> Result<<D as Dataset>::Batch, <D as Dataset>::Error> + Send>;
