use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use crate::order::{Arrangement, EpochOrder, Full, Span, Taken, places_of_rank};
use crate::rng::Draw;
use crate::run::Held;
use crate::{LoaderConfig, Order, Rng, Run, Shard};

/// One rank's part of one step: which samples make its batch.
#[derive(Clone, Debug)]
pub struct Step {
    pub(crate) epoch: Arc<Epoch>,
    pub(crate) order: Arc<dyn EpochOrder>,
    /// The first place of the step, over all ranks.
    pub(crate) start: u64,
    pub(crate) batch_size: usize,
    pub(crate) bucket: usize,
    /// This rank's real places, where they are not a slice of the step's.
    pub(crate) taken: OnceLock<Vec<Taken>>,
}

/// What the steps of one epoch have in common.
#[derive(Debug)]
pub(crate) struct Epoch {
    pub(crate) number: u64,
    pub(crate) rng: Rng,
    pub(crate) samples: u64,
    pub(crate) shard: Shard,
    pub(crate) shuffled: bool,
    pub(crate) keeps_remainder: bool,
    /// In the block order.
    pub(crate) streams: Option<Arc<dyn Arrangement>>,
    pub(crate) held: Arc<Held>,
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
    run: Option<Run>,
}

impl Row {
    /// A row for one sample, to call a [`Source`](crate::Source) without a loader.
    pub fn of(index: u64) -> Self {
        Self { index, place: index, real: true, rng: Rng::new(&[index]), run: None }
    }

    /// In an order that reads neighbours together, those of this sample. `None` if it is to be
    /// read alone.
    pub fn run(&self) -> Option<&Run> {
        self.run.as_ref().filter(|run| run.span.samples.contains(&self.index))
    }

    /// This row as an inner source numbers it. `run` translates the indices of its run.
    pub(crate) fn within(
        &self,
        index: u64,
        run: impl FnOnce(Range<u64>) -> Option<Range<u64>>,
    ) -> Self {
        let translated = |outer: &Run| {
            let mut inner = outer.clone();
            inner.span.samples = run(outer.samples())?;
            Some(inner)
        };
        Self { index, rng: self.rng.clone(), run: self.run().and_then(translated), ..*self }
    }
}

impl Step {
    /// A step of these samples, to call a [`Dataset`](crate::Dataset) without a loader. They are
    /// those places of an unshuffled epoch 0 with the default seed.
    pub fn of(indices: impl IntoIterator<Item = u64>) -> Self {
        let taken: Vec<_> =
            indices.into_iter().map(|place| Taken { place, is_stray: false }).collect();
        let epoch = Epoch {
            number: 0,
            rng: Rng::new(&[LoaderConfig::default().seed, 0]),
            samples: u64::MAX,
            shard: Shard::default(),
            shuffled: false,
            keeps_remainder: false,
            streams: None,
            held: Arc::default(),
        };
        let order = Arc::new(Full { samples: epoch.samples }).epoch(None);
        Self {
            epoch: epoch.into(),
            order,
            start: 0,
            batch_size: taken.len(),
            bucket: 0,
            taken: taken.into(),
        }
    }

    /// The epoch, from 0.
    pub fn epoch(&self) -> u64 {
        self.epoch.number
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
        match self.taken() {
            Some(taken) => taken.len(),
            None => {
                self.epoch.samples.saturating_sub(self.first_place()).min(self.batch_size as u64)
                    as usize
            }
        }
    }

    /// Whether the loader is set to shuffle.
    pub fn shuffled(&self) -> bool {
        self.epoch.shuffled
    }

    /// The kind of order that the loader is set to.
    pub fn order(&self) -> Order {
        if self.epoch.streams.is_some() { Order::Blocks } else { Order::Full }
    }

    /// Whether the loader is set to keep the remainder, so that some step may hold filler.
    pub fn keeps_remainder(&self) -> bool {
        self.epoch.keeps_remainder
    }

    /// For random choices that belong to the whole epoch.
    pub fn epoch_rng(&self) -> Rng {
        Draw::Dataset.of(&self.epoch.rng)
    }

    /// The rows in order.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row> + '_ {
        let real_rows = self.real_rows();
        let of_rows = self.rng_of_rows();
        (0..self.batch_size).map(move |row| {
            let real = row < real_rows;
            let filler = Taken { place: self.epoch.samples - 1, is_stray: true };
            let Taken { place, is_stray } = if real { self.place_of(row) } else { filler };
            let (index, span) = self.order.at(place);
            // A run that is another rank's is not worth reading for one sample.
            let span = span.filter(|span| !(is_stray && span.is_seekable));
            Row {
                index,
                place,
                real,
                rng: of_rows.fork(place),
                run: span.map(|span| self.run(span)),
            }
        })
    }

    /// Has the loader's workers call `read` on a row of each [run](Row::run) that later steps need,
    /// so that training does not stall between two windows. This step's batch does not wait for it.
    pub fn read_ahead(&self, read: impl Fn(&Row) + Clone + Send + 'static) {
        // Outside a loader there is no worker to do it.
        for row in self.upcoming().take_while(|_| rayon::current_thread_index().is_some()) {
            let read = read.clone();
            // A panic is met again by the batch that needs the run, and reported in its turn.
            rayon::spawn(move || drop(catch_unwind(AssertUnwindSafe(|| read(&row)))));
        }
    }

    fn upcoming(&self) -> impl Iterator<Item = Row> + '_ {
        let own =
            (0..self.real_rows()).map(|row| self.place_of(row)).filter(|taken| !taken.is_stray);
        own.filter_map(|Taken { place, .. }| {
            let span = self.order.ahead(place)?;
            Some(Row {
                index: span.samples.start,
                place,
                real: false,
                rng: self.rng_of_rows().fork(place),
                run: Some(self.run(span)),
            })
        })
    }

    fn first_place(&self) -> u64 {
        self.start + (self.epoch.shard.rank() * self.batch_size) as u64
    }

    /// Of a real row.
    fn place_of(&self, row: usize) -> Taken {
        let in_slice = || Taken { place: self.first_place() + row as u64, is_stray: false };
        self.taken().map_or_else(in_slice, |taken| taken[row])
    }

    fn taken(&self) -> Option<&[Taken]> {
        let Epoch { samples, shard, streams, .. } = &*self.epoch;
        let Some(streams) = streams else { return self.taken.get().map(Vec::as_slice) };
        Some(self.taken.get_or_init(|| {
            let end = self.start + (shard.world_size() * self.batch_size) as u64;
            let stream_of = |place| streams.stream_of(place).unwrap_or(0);
            places_of_rank(self.start..end.min(*samples), *shard, self.batch_size, stream_of)
        }))
    }

    fn rng_of_rows(&self) -> Rng {
        Draw::Row.of(&self.epoch.rng)
    }

    fn run(&self, span: Span) -> Run {
        Run { span, epoch: self.epoch.number, held: Arc::clone(&self.epoch.held) }
    }
}
