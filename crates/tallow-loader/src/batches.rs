use std::fmt;
use std::iter::FusedIterator;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::in_use::InUse;
use crate::prefetch::Prefetch;
use crate::{Cursor, Dataset, Error, LoaderConfig, Order, Plan, Steps};

/// Batches in order, loaded ahead on worker threads.
///
/// The workers start with the first batch and stop when the iterator ends or is dropped. A
/// worker's error or panic is returned in its batch's turn and ends the iteration, with the
/// cursor still at that batch. So is the use of started batches in a forked process.
pub struct Batches<D: Dataset> {
    dataset: Arc<D>,
    /// Advances as batches are handed out, however far the workers are ahead.
    handed_out: Steps,
    config: LoaderConfig,
    depth: usize,
    running: Option<Running<D>>,
    ended: bool,
    waited: Duration,
    _in_use: Option<Arc<InUse>>,
}

struct Running<D: Dataset> {
    ahead: Steps,
    dataset: Arc<D>,
    prefetch: Prefetch<Result<D::Batch, D::Error>>,
}

impl<D: Dataset> Running<D> {
    /// Submits steps until `depth` are pending.
    fn fill(&mut self, depth: usize) {
        while self.prefetch.pending() < depth {
            let Some(step) = self.ahead.next_ahead() else { return };
            let dataset = Arc::clone(&self.dataset);
            self.prefetch.submit(move || dataset.load(&step));
        }
    }
}

impl<D: Dataset> Batches<D> {
    pub(crate) fn new(dataset: Arc<D>, steps: Steps, config: &LoaderConfig) -> Self {
        Self {
            _in_use: InUse::register(config.shard, &steps.cursor()),
            dataset,
            handed_out: steps,
            config: config.clone(),
            depth: config.prefetch_depth(),
            running: None,
            ended: false,
            waited: Duration::ZERO,
        }
    }

    /// Where the next batch begins. After an epoch's last batch, that is the start of the next.
    pub fn cursor(&self) -> Cursor {
        self.handed_out.cursor()
    }

    /// Goes on from `cursor`, to the same end, on this loader's ranks and batch size. A cursor
    /// from other data, another seed or another order is refused, unless it
    /// [ignores the data](Cursor::ignoring_data).
    pub fn resume(self, cursor: &Cursor) -> Result<Self, Error> {
        let cursor = self.handed_out.renewed(cursor, || self.dataset.first_fingerprint());
        let handed_out = match self.handed_out.clone().resume(&cursor) {
            Ok(handed_out) => handed_out,
            Err(error @ Error::ForeignCursor { .. }) => {
                return Err(self.other_order(&cursor).unwrap_or(error));
            }
            Err(error) => return Err(error),
        };
        if cursor.fingerprint != handed_out.cursor().fingerprint {
            self.warn_of_other_data(&cursor);
        }
        Ok(Self { handed_out, running: None, ended: false, ..self })
    }

    /// The refusal for a cursor that is of these data, but in the other kind of order.
    fn other_order(&self, cursor: &Cursor) -> Option<Error> {
        let (order, name) = match self.config.order {
            Order::Blocks => (Order::Full, "full"),
            _ => (Order::Blocks, "blocks"),
        };
        let plan = Plan::of_dataset(&*self.dataset, &self.config.clone().with_order(order)).ok()?;
        let fits = plan.epochs(..).cursor().fingerprint == cursor.fingerprint;
        fits.then_some(Error::OtherOrder { order: name })
    }

    fn warn_of_other_data(&self, cursor: &Cursor) {
        let Cursor { epoch, place, .. } = cursor;
        log::warn!(
            "going on at place {place} of epoch {epoch} on other samples than the cursor's, so that \
             epoch may repeat some and miss others"
        );
        if let Some(ids) = self.dataset.learnt_ids() {
            log::warn!(
                "the ids of {ids} are numbered by the data: if any was added or removed, an id that \
                 the model has learnt now means something else"
            );
        }
    }

    /// How long the caller has waited for batches so far.
    pub fn waited(&self) -> Duration {
        self.waited
    }

    /// Waits for at most `timeout`, and says whether [`next`](Iterator::next) would now return at
    /// once. A caller can look for signals between two calls.
    pub fn wait(&mut self, timeout: Duration) -> bool {
        if self.ended {
            return true;
        }
        let start = Instant::now();
        // An error is met again by `next`.
        let is_ready = self.started().map_or(true, |running| running.prefetch.wait(timeout));
        self.waited += start.elapsed();
        is_ready
    }

    fn started(&mut self) -> Result<&mut Running<D>, Error> {
        let running = match &mut self.running {
            Some(running) => running,
            idle => idle.insert(Running {
                ahead: self.handed_out.clone(),
                dataset: Arc::clone(&self.dataset),
                prefetch: Prefetch::start(self.config.worker_threads())?,
            }),
        };
        if running.prefetch.is_forked() {
            return Err(Error::Forked);
        }
        running.fill(self.depth);
        Ok(running)
    }

    fn take(&mut self) -> Result<Option<D::Batch>, D::Error> {
        let Some(outcome) = self.started()?.prefetch.take() else { return Ok(None) };
        let Cursor { epoch, place, .. } = self.handed_out.cursor();
        let batch = outcome.map_err(|message| Error::Panic { epoch, place, message })??;
        self.handed_out.finish_step();
        if let Some(running) = &mut self.running {
            running.fill(self.depth);
        }
        Ok(Some(batch))
    }
}

impl<D: Dataset> Iterator for Batches<D> {
    type Item = Result<D::Batch, D::Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ended {
            return None;
        }
        let start = Instant::now();
        let item = self.take().transpose();
        self.waited += start.elapsed();
        if !matches!(item, Some(Ok(_))) {
            self.ended = true;
            self.running = None;
        }
        item
    }
}

impl<D: Dataset> FusedIterator for Batches<D> {}

impl<D: Dataset> fmt::Debug for Batches<D> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Batches").field("cursor", &self.cursor()).finish_non_exhaustive()
    }
}
