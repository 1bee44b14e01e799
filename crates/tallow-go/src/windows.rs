//! Reading in sequence: shuffled shards, interleaved, permuted within windows.
//!
//! Which record is at a place is arithmetic, as it is with random access. What this module adds
//! is only that a window's records are read once, a run from each shard, and shared by the
//! batches that need them. A window is freed with its last batch's job.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use tallow_loader::{Permutation, Rng, Step};
use tallow_tfrecord::{Error, IndexedFile, RecordBlock, RecordStream};

use crate::interleave::{Address, CYCLE, Interleave};

/// Without shuffling, a window only has to be large enough for efficient reads.
const UNSHUFFLED_WINDOW: u64 = 4096;

/// One shard's records within one window.
pub(crate) struct Run {
    records: Range<u64>,
    block: OnceLock<RecordBlock>,
    /// Shared by the shard's runs in all windows.
    stream: Arc<Mutex<RecordStream>>,
    before: Weak<Run>,
}

impl Run {
    /// A failure is not stored: each batch that needs the run meets it for itself.
    pub(crate) fn load(&self) -> Result<&RecordBlock, Error> {
        if let Some(block) = self.block.get() {
            return Ok(block);
        }
        // Overtaking an earlier run that is still wanted would make it inflate the shard anew.
        let earlier = std::iter::successors(self.before.upgrade(), |run| run.before.upgrade());
        let earlier: Vec<_> = earlier.take_while(|run| run.block.get().is_none()).collect();
        for run in earlier.iter().rev() {
            let _ = run.read();
        }
        self.read()
    }

    /// Loads the run unless another worker is busy with its shard, so that workers spread over
    /// the shards rather than queue for one.
    pub(crate) fn load_if_free(&self) {
        if self.block.get().is_none() && self.stream.try_lock().is_ok() {
            let _ = self.load();
        }
    }

    fn read(&self) -> Result<&RecordBlock, Error> {
        let mut stream = self.stream.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(block) = self.block.get() {
            return Ok(block);
        }
        let block = stream.read(self.records.clone())?;
        Ok(self.block.get_or_init(|| block))
    }
}

struct Window {
    places: Range<u64>,
    permutation: Option<Permutation>,
    runs: BTreeMap<usize, Arc<Run>>,
}

/// One epoch's order, and the windows that its next steps need.
pub(crate) struct Windows {
    pub(crate) epoch: u64,
    shards: Arc<[Arc<IndexedFile>]>,
    records: u64,
    order: Interleave,
    window_places: u64,
    rng: Option<Rng>,
    /// The current window, and perhaps the next.
    open: VecDeque<Window>,
    to_read_ahead: Vec<Arc<Run>>,
}

impl Windows {
    pub(crate) fn new(shards: Arc<[Arc<IndexedFile>]>, shuffle_buffer: u64, step: &Step) -> Self {
        let rng = step.shuffled().then(|| step.epoch_rng());
        let mut counts: Vec<_> = shards.iter().map(|shard| shard.records()).enumerate().collect();
        if let Some(rng) = &rng {
            rng.named("shards").shuffle(&mut counts);
        }
        Self {
            epoch: step.epoch(),
            records: counts.iter().map(|(_, records)| records).sum(),
            order: Interleave::new(counts, CYCLE),
            window_places: shuffle_buffer.min(if rng.is_some() {
                u64::MAX
            } else {
                UNSHUFFLED_WINDOW
            }),
            rng: rng.map(|rng| rng.named("windows")),
            shards,
            open: VecDeque::new(),
            to_read_ahead: Vec::new(),
        }
    }

    /// The record at a place, and the run that holds it. Places never go back.
    pub(crate) fn at(&mut self, place: u64) -> (Address, Arc<Run>) {
        if self.open.back().is_none_or(|newest| newest.places.end <= place) {
            self.to_read_ahead.clear();
            self.open_window(place);
        }
        self.open.retain(|window| place < window.places.end);
        let Window { places, permutation, runs } = &self.open[0];
        let position =
            permutation.map_or(place, |order| places.start + order.at(place - places.start));
        let address = self.order.at(position);
        (address, Arc::clone(&runs[&address.shard]))
    }

    /// In a window's second half, one run of the next for each step, so that training does not
    /// stall at the border.
    pub(crate) fn read_ahead(&mut self, place: u64) -> Option<Arc<Run>> {
        let end = self.open.front()?.places.end;
        if self.open.len() == 1 && end < self.records && end - place <= self.window_places / 2 {
            self.open_window(end);
            self.to_read_ahead = self.open.back()?.runs.values().cloned().collect();
        }
        self.to_read_ahead.pop()
    }

    fn open_window(&mut self, place: u64) {
        let number = place / self.window_places;
        let start = number * self.window_places;
        let places = start..start.saturating_add(self.window_places).min(self.records);
        let run = |(shard, records): (usize, Range<u64>)| {
            let before = self.open.back().and_then(|window| window.runs.get(&shard));
            let new_stream = || Arc::new(Mutex::new(self.shards[shard].stream()));
            let stream = before.map_or_else(new_stream, |run| Arc::clone(&run.stream));
            let before = before.map(Arc::downgrade).unwrap_or_default();
            (shard, Arc::new(Run { records, block: OnceLock::new(), stream, before }))
        };
        let runs = self.order.runs(places.clone()).into_iter().map(run).collect();
        let permutation =
            self.rng.as_ref().map(|rng| Permutation::new(places.end - start, rng.fork(number)));
        self.open.push_back(Window { places, permutation, runs });
    }
}
