//! The iterator of batches.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use pyo3::exceptions::{PyRuntimeError, PyTypeError};
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::PyDict;
use tallow_loader::Cursor;

use crate::background::{PATIENCE, between_waits, interruptible, panicked};
use crate::errors::{OrRaise, forked};
use crate::position::{Loop, NextFor, Position};
use crate::share::Share;
use crate::source::{ENDLESS, Source, Stream};
use crate::tensors::Form;
use crate::{arguments, torch};

/// How long a batch is waited for before the GIL is released: Python's own switch interval. Getting
/// the GIL back from a busy thread takes that long, which is far more than most batches do.
const WAIT_WITH_GIL: Duration = Duration::from_millis(5);

const LEFT_EARLY: &str = "the last loop over this loader was left early, and this rank cannot tell whether the \
    others' loops were too. Call `loader.set_epoch(epoch)` before each loop, and use \
    `loader.epoch(0)` to look at a few batches";

pub(crate) enum Epochs {
    Range(Range<u64>),
    /// One `for` over a loader. Lightning makes the iterator before it names the epoch, so the
    /// position is read at the first batch.
    OfLoader(Arc<Position>),
}

/// Batches in order, loaded ahead on threads that start with the first one.
#[pyclass(module = "tallow", frozen, generic)]
pub(crate) struct Batches {
    share: Arc<Share>,
    epochs: Epochs,
    form: Form,
    /// Never locked while Python code runs, so a signal handler can take the state.
    progress: Mutex<Progress>,
    process: u32,
}

#[derive(Default)]
struct Progress {
    /// The state that was loaded for a range of epochs.
    loaded: Option<Cursor>,
    /// `None` until a batch is asked for.
    running: Option<Running>,
}

struct Running {
    stream: Box<dyn Stream>,
    first_epoch: u64,
    /// `None` for a range of epochs.
    own_loop: Option<Arc<Loop>>,
    /// Whether the other ranks may be in another epoch.
    is_in_doubt: bool,
    taken: u64,
    has_ended: bool,
}

impl Progress {
    /// Ending workers waits for the batches that they have begun, which a stalled store can make long.
    fn stop(&mut self) {
        if let Some(Running { stream, has_ended: false, .. }) = self.running.take() {
            let _ = std::thread::Builder::new().spawn(move || drop(stream));
        }
    }
}

impl Batches {
    pub(crate) fn new(share: Arc<Share>, epochs: Epochs, form: Form) -> Self {
        Self { share, epochs, form, progress: Mutex::default(), process: std::process::id() }
    }

    fn lock(&self, py: Python<'_>) -> PyResult<MutexGuard<'_, Progress>> {
        if self.process != std::process::id() {
            torch::refuse_worker(py)?;
            return Err(forked("iterator"));
        }
        self.progress.lock_py_attached(py).map_err(|_| panicked())
    }

    /// The batches as they would begin now. No thread starts yet.
    fn begin(&self, source: &dyn Source, loaded: Option<Cursor>) -> PyResult<Running> {
        let mut own_loop = None;
        let mut is_in_doubt = false;
        let (epochs, cursor) = match &self.epochs {
            Epochs::Range(epochs) => (epochs.clone(), loaded),
            Epochs::OfLoader(position) => {
                let began_with = position.next_for();
                own_loop = Some(Arc::new(Loop { began_with }));
                let config = source.config();
                is_in_doubt = matches!(began_with, NextFor::AfterEarlyExit(_))
                    && config.shard.world_size() > 1
                    && config.shuffle;
                epoch_of(began_with)
            }
        };
        let first_epoch = epochs.start;
        let stream = match cursor {
            Some(cursor) => source.resumed(epochs, &cursor).or_raise()?,
            None => source.stream(epochs),
        };
        Ok(Running { stream, first_epoch, own_loop, is_in_doubt, taken: 0, has_ended: false })
    }

    /// Looks at the running batches, or at those that would begin now.
    fn inspect<T>(&self, py: Python<'_>, look: impl FnOnce(&Running) -> T) -> PyResult<T> {
        let source = self.share.source(py)?;
        let progress = self.lock(py)?;
        match &progress.running {
            Some(running) => Ok(look(running)),
            None => Ok(look(&self.begin(&*source, progress.loaded)?)),
        }
    }

    fn start(&self, py: Python<'_>) -> PyResult<()> {
        let source = self.share.source(py)?;
        let mut progress = self.lock(py)?;
        if progress.running.is_none() {
            progress.running = Some(self.begin(&*source, progress.loaded)?);
        }
        Ok(())
    }

    fn take<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        loop {
            between_waits(py)?;
            let mut progress = self.lock(py)?;
            let Some(running) = &mut progress.running else {
                drop(progress);
                self.start(py)?;
                continue;
            };
            if running.has_ended {
                return Ok(None);
            }
            // A single batch may be only a look, which does no harm.
            if running.is_in_doubt && running.taken > 0 {
                return Err(PyRuntimeError::new_err(LEFT_EARLY));
            }
            let stream = &mut running.stream;
            if !stream.wait(WAIT_WITH_GIL) && !py.detach(|| stream.wait(PATIENCE)) {
                continue;
            }
            let batch = stream.take();
            running.has_ended = !matches!(batch, Ok(Some(_)));
            let batch = batch?;
            running.taken += 1;
            self.move_loader(running);
            drop(progress);
            return batch.map(|batch| batch.into_dict(py)).transpose();
        }
    }

    fn move_loader(&self, running: &Running) {
        let (Epochs::OfLoader(position), Some(own_loop)) = (&self.epochs, &running.own_loop) else {
            return;
        };
        let cursor = running.stream.cursor();
        if running.has_ended {
            position.note_end(cursor);
        } else if running.taken == 1 {
            position.note_first_batch(own_loop, cursor);
        } else {
            position.note_later_batch(own_loop, cursor);
        }
    }
}

/// The epoch of one `for`, as a range, and the cursor from which it goes on.
fn epoch_of(next: NextFor) -> (Range<u64>, Option<Cursor>) {
    let only = |epoch: u64| epoch..epoch.saturating_add(1);
    match next {
        NextFor::Epoch(epoch) | NextFor::AfterEarlyExit(epoch) => (only(epoch), None),
        NextFor::Rest(cursor) => (only(cursor.epoch()), Some(cursor)),
        NextFor::Nothing(cursor) => (cursor.epoch()..cursor.epoch(), None),
    }
}

#[pymethods]
impl Batches {
    /// Where the next batch begins. It is the same on every rank, and is the cursor that Rust stores.
    fn state_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        arguments::as_dict(py, &self.inspect(py, |running| running.stream.cursor())?)
    }

    /// Goes on from a state, to the same end, on any number of ranks and with any batch size.
    #[pyo3(signature = (state, *, ignore_content = false, ignore_data = false))]
    fn load_state_dict(
        &self,
        state: &Bound<'_, PyAny>,
        ignore_content: bool,
        ignore_data: bool,
    ) -> PyResult<()> {
        let py = state.py();
        let saved = arguments::cursor(state, ignore_content, ignore_data)?;
        let source = self.share.source(py)?;
        let epochs = match &self.epochs {
            Epochs::Range(epochs) => epochs.clone(),
            Epochs::OfLoader(_) => 0..ENDLESS,
        };
        let cursor = interruptible(py, move || source.resumed(epochs, &saved))?.cursor();
        let mut progress = self.lock(py)?;
        progress.stop();
        match &self.epochs {
            Epochs::Range(_) => progress.loaded = Some(cursor),
            Epochs::OfLoader(position) => position.load(cursor),
        }
        Ok(())
    }

    /// The seconds that were spent waiting for batches.
    #[getter]
    fn waited(&self, py: Python<'_>) -> PyResult<f64> {
        self.inspect(py, |running| running.stream.waited().as_secs_f64())
    }

    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let batch = self.take(py)?;
        if let Some(batch) = &batch {
            self.form.apply(batch)?;
        }
        Ok(batch)
    }

    /// The batches of all its epochs, however many have been taken.
    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        let epochs = match &self.epochs {
            Epochs::Range(epochs) => epochs.clone(),
            Epochs::OfLoader(_) => {
                let epoch = self.inspect(py, |running| running.first_epoch)?;
                epoch..epoch.saturating_add(1)
            }
        };
        if epochs.end == ENDLESS {
            return Err(PyTypeError::new_err("these batches have no end; give `epochs` a `stop`"));
        }
        let source = self.share.source(py)?;
        let plan = source.plan();
        if source.has_equal_epochs() {
            return Ok(plan.steps_in(0).saturating_mul(epochs.end - epochs.start) as usize);
        }
        let mut steps = 0;
        for epoch in epochs {
            py.check_signals()?;
            steps += plan.steps_in(epoch) as usize;
        }
        Ok(steps)
    }

    fn __bool__(&self) -> bool {
        !matches!(&self.epochs, Epochs::Range(epochs) if epochs.is_empty())
    }

    fn __getitem__(&self, _key: &Bound<'_, PyAny>) -> PyResult<()> {
        Err(torch::not_a_dataset("indexed"))
    }

    fn __reduce__(&self) -> PyResult<()> {
        Err(torch::not_a_dataset("pickled; save its `state_dict()`"))
    }
}

impl Drop for Batches {
    fn drop(&mut self) {
        if let Ok(progress) = self.progress.get_mut() {
            progress.stop();
        }
    }
}
