use crate::plan::Draw;
use crate::{Permutation, Rng};

/// One rank's part of one step: which samples make its batch.
#[derive(Clone, Debug)]
pub struct Step {
    pub(crate) epoch: u64,
    /// The first place of the step, over all ranks.
    pub(crate) start: u64,
    pub(crate) rank: usize,
    pub(crate) batch_size: usize,
    pub(crate) bucket: usize,
    pub(crate) samples: u64,
    pub(crate) keeps_remainder: bool,
    pub(crate) order: Option<Permutation>,
    pub(crate) epoch_rng: Rng,
}

/// One row of a batch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Row {
    /// Which sample of the dataset.
    pub index: u64,
    /// Where in the epoch. Filler repeats the epoch's last place.
    pub place: u64,
    /// False for filler, which completes the last step when the remainder is kept.
    pub real: bool,
    /// For random choices within the sample. It depends on the seed, the epoch and the place
    /// alone, so the sample is the same on whichever rank it lands.
    pub rng: Rng,
}

impl Step {
    /// The epoch, from 0.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// Which of the dataset's [buckets](crate::Dataset::buckets) all ranks take in this step;
    /// 0 if it has none.
    pub fn bucket(&self) -> usize {
        self.bucket
    }

    /// The number of rows, filler included.
    pub fn batch_size(&self) -> usize {
        self.batch_size
    }

    /// How many of the first rows are real. The others are filler.
    pub fn real_rows(&self) -> usize {
        self.samples.saturating_sub(self.first_place()).min(self.batch_size as u64) as usize
    }

    /// Whether the loader is set to shuffle.
    pub fn shuffled(&self) -> bool {
        self.order.is_some()
    }

    /// Whether the loader is set to keep the remainder, so that some step may hold filler.
    pub fn keeps_remainder(&self) -> bool {
        self.keeps_remainder
    }

    /// For random choices that belong to the whole epoch.
    pub fn epoch_rng(&self) -> Rng {
        Draw::Dataset.of(&self.epoch_rng)
    }

    /// The rows in order.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row> + '_ {
        let row_rngs = Draw::Row.of(&self.epoch_rng);
        (0..self.batch_size).map(move |row| {
            let wanted = self.first_place() + row as u64;
            let place = wanted.min(self.samples - 1);
            let index = self.order.as_ref().map_or(place, |order| order.at(place));
            Row { index, place, real: place == wanted, rng: row_rngs.fork(place) }
        })
    }

    fn first_place(&self) -> u64 {
        self.start + (self.rank * self.batch_size) as u64
    }
}
