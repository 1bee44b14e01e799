use std::ops::Range;
use std::sync::Arc;

use crate::order::{EpochOrder, Interleave, Recent, Windows};
use crate::{Error, Shard, Step};

/// The sequential order, as tf.data reads files: they are shuffled, 16 take turns, and samples are
/// permuted within windows of a number of places.
///
/// Every rank reads every sample, and a window's memory depends on the samples' sizes. The
/// [block order](crate::Order::Blocks) has neither fault.
#[derive(Debug)]
pub struct Sequence {
    files: Arc<[Range<u64>]>,
    window_places: u64,
    unshuffled: Interleave,
    epochs: Recent<dyn EpochOrder>,
}

impl Sequence {
    /// `files` gives each one's number of samples. Indices count through them in that order.
    pub fn new(files: impl IntoIterator<Item = u64>, window_places: u64) -> Result<Self, Error> {
        if window_places == 0 {
            return Err(Error::setting("the window", "must be at least 1"));
        }
        let mut end = 0;
        let range = |samples| {
            end += samples;
            end - samples..end
        };
        let files: Arc<[_]> = files.into_iter().map(range).collect();
        let unshuffled = Interleave::new(files.iter().cloned().enumerate(), Interleave::CYCLE);
        Ok(Self { files, window_places, unshuffled, epochs: Recent::new() })
    }

    /// The index of the sample at a position of the files' plain interleave.
    ///
    /// # Panics
    /// If there are not that many samples.
    pub fn interleaved(&self, position: u64) -> u64 {
        self.unshuffled.at(position).1
    }

    /// The same places, with the samples that this order has there. Its rows have
    /// [runs](crate::Row::run). The step must be of an epoch of as many samples.
    pub fn reorder(&self, step: &Step) -> Step {
        let rng = step.shuffled().then(|| step.epoch_rng());
        let key = rng.clone().map_or(0, |mut rng| rng.next_u64());
        let windows =
            || Arc::new(Windows::new(Arc::clone(&self.files), self.window_places, rng)) as _;
        step.in_order(self.epochs.get(key, windows))
    }

    /// Logs a warning if the order is about to be used on several ranks. `what` names the data.
    pub fn warn_of_ranks(what: &str, shard: Shard) {
        if shard.world_size() > 1 {
            log::warn!(
                "{what} is read in sequence, so each of the {} ranks reads all of it; with \
                 order = \"blocks\" each reads about its share",
                shard.world_size()
            );
        }
    }
}
