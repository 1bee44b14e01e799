use std::ops::{Bound, RangeBounds};
use std::sync::{Arc, OnceLock};

use crate::order::{Arrangement, EpochOrder, arrange};
use crate::rng::Draw;
use crate::run::Held;
use crate::step::Epoch;
use crate::{Cursor, Dataset, Error, Fingerprint, Layout, LoaderConfig, Order, Rng, Shard, Step};

const MAX_BATCH_SIZE: usize = 1 << 24;
const MAX_SAMPLES: u64 = 1 << 62;

/// The arithmetic of a loader, usable alone: which indices go into which step.
///
/// An epoch is one order of all samples. A step takes its next `world_size × batch_size` places,
/// and each rank its part of those.
#[derive(Clone, Debug)]
pub struct Plan {
    samples: u64,
    /// Each bucket's batch size and weight. There is at least one.
    buckets: Arc<[(usize, f64)]>,
    seed: u64,
    shuffle: bool,
    order: Order,
    arrangement: Arc<dyn Arrangement>,
    keep_remainder: bool,
    shard: Shard,
    /// Of the order alone, and of that with the data.
    own_fingerprint: u64,
    fingerprint: u64,
    content: Option<u64>,
    cache: Option<u64>,
}

impl Plan {
    /// Steps of `config.batch_size` over `0..samples`.
    pub fn new(samples: u64, config: &LoaderConfig) -> Result<Self, Error> {
        Self::with_buckets(samples, &[], config)
    }

    /// Steps of varying size. A bucket is a batch size and a weight; each step draws one of those
    /// that the remaining samples can fill, the same on all ranks. With no bucket this is
    /// [`new`](Self::new).
    pub fn with_buckets(
        samples: u64,
        buckets: &[(usize, f64)],
        config: &LoaderConfig,
    ) -> Result<Self, Error> {
        Self::with_layout(samples, buckets, Layout::default(), config)
    }

    /// As [`with_buckets`](Self::with_buckets), for samples that lie so in storage.
    pub fn with_layout(
        samples: u64,
        buckets: &[(usize, f64)],
        layout: Layout<'_>,
        config: &LoaderConfig,
    ) -> Result<Self, Error> {
        let only = [(config.batch_size, 1.0)];
        let buckets = if buckets.is_empty() { &only[..] } else { buckets };
        check_buckets(buckets)?;
        if samples > MAX_SAMPLES {
            return Err(Error::setting(
                "the number of samples",
                format!("must be at most {MAX_SAMPLES}"),
            ));
        }
        if samples == 0 {
            return Err(Error::Empty);
        }
        let &LoaderConfig { seed, shuffle, order, keep_remainder, shard, .. } = config;
        let arrangement = arrange(samples, layout, config)?;
        let fingerprint = Fingerprint::new()
            .numbers([samples, seed, shuffle.into()])
            .numbers(arrangement.fingerprint())
            .finish();
        let buckets = buckets.into();
        let plan = Self {
            samples,
            buckets,
            seed,
            shuffle,
            order,
            arrangement,
            keep_remainder,
            shard,
            own_fingerprint: fingerprint,
            fingerprint,
            content: None,
            cache: None,
        };
        if !plan.has_step_at(0) {
            let batch_size = plan.buckets[plan.smallest_bucket()].0;
            return Err(Error::TooSmall { samples, batch_size, world_size: shard.world_size() });
        }
        Ok(plan)
    }

    /// One whose cursors are tied to the data.
    pub(crate) fn of_dataset(dataset: &impl Dataset, config: &LoaderConfig) -> Result<Self, Error> {
        let plan =
            Self::with_layout(dataset.samples(), &dataset.buckets(), dataset.layout(), config)?;
        let fingerprint = plan.fingerprint_with(dataset.fingerprint());
        let content = dataset.content_fingerprint();
        Ok(Self { fingerprint, content, cache: dataset.cache_fingerprint(), ..plan })
    }

    fn fingerprint_with(&self, of_data: u64) -> u64 {
        Fingerprint::new().numbers([self.own_fingerprint, of_data]).finish()
    }

    fn check_fingerprints(&self, cursor: &Cursor) -> Result<(), Error> {
        if cursor.fingerprint != self.fingerprint {
            let found = cursor.fingerprint;
            return Err(Error::ForeignCursor { found, expected: self.fingerprint });
        }
        if cursor.content.zip(self.content).is_some_and(|(saved, now)| saved != now) {
            return Err(Error::ChangedContent);
        }
        match (cursor.cache, self.cache) {
            (Some(saved), Some(now)) if saved != now => Err(Error::ChangedCache),
            _ => Ok(()),
        }
    }

    /// The steps of a range of epochs: `3..=3` for one, `..` without end.
    pub fn epochs(&self, epochs: impl RangeBounds<u64>) -> Steps {
        let epoch = match epochs.start_bound() {
            Bound::Included(&first) => first,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end_epoch = match epochs.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => u64::MAX,
        };
        Steps {
            plan: self.clone(),
            epoch,
            place: 0,
            first_epoch: epoch,
            end_epoch,
            held: Arc::default(),
            current: None,
        }
    }

    /// The exact number of steps in an epoch, on every rank. Only buckets make it vary by epoch.
    pub fn steps_in(&self, epoch: u64) -> u64 {
        self.extent(epoch).0
    }

    /// How many samples an epoch leaves out, over all ranks.
    pub fn dropped_in(&self, epoch: u64) -> u64 {
        self.samples.saturating_sub(self.extent(epoch).1)
    }

    /// An epoch's steps and the places that they take, filler included.
    fn extent(&self, epoch: u64) -> (u64, u64) {
        if self.buckets.len() == 1 {
            let samples = self.samples;
            let places = self.places(0);
            let steps =
                if self.keep_remainder { samples.div_ceil(places) } else { samples / places };
            return (steps, steps * places);
        }
        let mut steps = 0;
        let mut place = 0;
        while self.has_step_at(place) {
            steps += 1;
            place += self.places(self.bucket_at(epoch, place));
        }
        (steps, place)
    }

    fn places(&self, bucket: usize) -> u64 {
        self.buckets[bucket].0 as u64 * self.shard.world_size() as u64
    }

    fn drawable(&self) -> impl Iterator<Item = usize> + Clone + '_ {
        (0..self.buckets.len()).filter(|&bucket| self.buckets[bucket].1 > 0.0)
    }

    fn smallest_bucket(&self) -> usize {
        self.drawable().min_by_key(|&bucket| self.buckets[bucket].0).unwrap_or(0)
    }

    fn has_step_at(&self, place: u64) -> bool {
        let least = if self.keep_remainder { 1 } else { self.places(self.smallest_bucket()) };
        self.samples.saturating_sub(place) >= least
    }

    /// Keyed by the place, not by a count of steps, so that a cursor needs no more than the place.
    fn bucket_at(&self, epoch: u64, place: u64) -> usize {
        let fitting = self.drawable().filter(|&bucket| self.places(bucket) <= self.samples - place);
        let total: f64 = fitting.clone().map(|bucket| self.buckets[bucket].1).sum();
        let mut left = Draw::Bucket.of(&self.epoch_rng(epoch)).fork(place).uniform() * total;
        let mut drawn = fitting.skip_while(|&bucket| {
            left -= self.buckets[bucket].1;
            left >= 0.0
        });
        drawn.next().unwrap_or_else(|| self.smallest_bucket())
    }

    fn epoch_rng(&self, epoch: u64) -> Rng {
        Rng::new(&[self.seed, epoch])
    }
}

fn check_buckets(buckets: &[(usize, f64)]) -> Result<(), Error> {
    for &(size, weight) in buckets {
        if !(1..=MAX_BATCH_SIZE).contains(&size) {
            return Err(Error::setting(
                "batch_size",
                format!("must be 1 to {MAX_BATCH_SIZE}, not {size}"),
            ));
        }
        if !(weight.is_finite() && weight >= 0.0) {
            return Err(Error::setting(
                "a bucket's weight",
                format!("must be 0 or more, not {weight}"),
            ));
        }
    }
    if buckets.iter().all(|&(_, weight)| weight == 0.0) {
        return Err(Error::setting("a bucket's weight", "must be above 0 for at least one bucket"));
    }
    Ok(())
}

/// The steps of some epochs, for one rank.
#[derive(Clone, Debug)]
pub struct Steps {
    plan: Plan,
    epoch: u64,
    place: u64,
    first_epoch: u64,
    end_epoch: u64,
    /// The runs that were read for these steps. Clones share them.
    held: Arc<Held>,
    /// The epoch of the last step, which the next is likely to share.
    current: Option<(Arc<Epoch>, Arc<dyn EpochOrder>)>,
}

impl Steps {
    /// Where the next step begins. After an epoch's last step, that is the start of the next.
    pub fn cursor(&self) -> Cursor {
        let Plan { fingerprint, content, cache, .. } = self.plan;
        Cursor {
            epoch: self.epoch,
            place: self.place,
            fingerprint,
            content,
            cache,
            ignores_data: false,
        }
    }

    /// Goes on from `cursor`, to the same end, without replaying anything.
    pub fn resume(mut self, cursor: &Cursor) -> Result<Self, Error> {
        let &Cursor { epoch, place, ignores_data, .. } = cursor;
        let samples = self.plan.samples;
        let first_epoch = self.first_epoch;
        if !ignores_data {
            self.plan.check_fingerprints(cursor)?;
        }
        // Other data may end before the cursor's place. The next epoch then begins.
        if epoch < first_epoch || (place > samples && !ignores_data) {
            return Err(Error::CursorOutOfRange { epoch, place, first_epoch, samples });
        }
        self.move_to(epoch, place);
        self.held = Arc::default();
        self.current = None;
        self.held.done_before(self.epoch, self.place);
        Ok(self)
    }

    /// The cursor as it would be saved today, if it was saved when the data had another fingerprint.
    pub(crate) fn renewed(&self, cursor: &Cursor, earlier: impl FnOnce() -> Option<u64>) -> Cursor {
        let fingerprint = self.plan.fingerprint;
        let is_earlier = cursor.content.is_none()
            && cursor.fingerprint != fingerprint
            && earlier()
                .is_some_and(|of_data| self.plan.fingerprint_with(of_data) == cursor.fingerprint);
        if is_earlier { Cursor { fingerprint, ..*cursor } } else { *cursor }
    }

    /// The next step, while earlier ones may still be loading.
    pub(crate) fn next_ahead(&mut self) -> Option<Step> {
        if self.epoch >= self.end_epoch {
            return None;
        }
        let (epoch, order) = self.current_epoch();
        let start = self.place;
        let bucket = self.pass_step();
        Some(Step {
            epoch,
            order,
            start,
            batch_size: self.plan.buckets[bucket].0,
            bucket,
            taken: OnceLock::new(),
        })
    }

    /// Goes past a step that has been loaded, and lets go of what only it needed.
    pub(crate) fn finish_step(&mut self) {
        self.pass_step();
        self.held.done_before(self.epoch, self.place);
    }

    /// Gives its bucket.
    fn pass_step(&mut self) -> usize {
        let bucket = self.plan.bucket_at(self.epoch, self.place);
        self.move_to(self.epoch, self.place + self.plan.places(bucket));
        bucket
    }

    fn move_to(&mut self, epoch: u64, place: u64) {
        let has_step = self.plan.has_step_at(place);
        self.epoch = if has_step { epoch } else { epoch.saturating_add(1) };
        self.place = if has_step { place } else { 0 };
    }

    fn current_epoch(&mut self) -> (Arc<Epoch>, Arc<dyn EpochOrder>) {
        self.current.take_if(|(epoch, _)| epoch.number != self.epoch);
        let begin = || {
            let plan = &self.plan;
            let rng = plan.epoch_rng(self.epoch);
            let shuffler = plan.shuffle.then(|| plan.arrangement.draw().of(&rng));
            let order = Arc::clone(&plan.arrangement).epoch(shuffler);
            let epoch = Epoch {
                number: self.epoch,
                rng,
                samples: plan.samples,
                shard: plan.shard,
                shuffled: plan.shuffle,
                keeps_remainder: plan.keep_remainder,
                streams: (plan.order == Order::Blocks).then(|| Arc::clone(&plan.arrangement)),
                held: Arc::clone(&self.held),
            };
            (Arc::new(epoch), order)
        };
        self.current.get_or_insert_with(begin).clone()
    }
}

impl Iterator for Steps {
    type Item = Step;

    fn next(&mut self) -> Option<Step> {
        self.held.done_before(self.epoch, self.place);
        self.next_ahead()
    }
}
