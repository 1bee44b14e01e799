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

    /// A hash of a cache that batches take further values from, such as attention. It is held against
    /// a cursor's as the [content's](Self::content_fingerprint) is, and is stored only beside that.
    #[doc(hidden)]
    fn cache_fingerprint(&self) -> Option<u64> {
        None
    }

    /// The fingerprint that the first release's cursors have for these data, where it differs from
    /// [`fingerprint`](Self::fingerprint). It is asked for only when such a cursor is resumed, so it
    /// may take a pass over the data.
    #[doc(hidden)]
    fn first_fingerprint(&self) -> Option<u64> {
        None
    }

    /// What the batches number by the data's own tables, such as `"conditions and genes"`. Other
    /// data give those ids other meanings, so resuming with
    /// [`Cursor::ignoring_data`](crate::Cursor::ignoring_data) warns of them. By default there are none.
    fn learnt_ids(&self) -> Option<&'static str> {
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
}
