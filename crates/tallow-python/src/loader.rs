//! A split of a dataset, which is iterated as PyTorch's `DataLoader` is.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use tallow_loader::Cursor;

use crate::background::interruptible;
use crate::batches::{Batches, ENDLESS, Epochs};
use crate::source::Source;
use crate::{arguments, torch};

/// The batches of one split, for this rank.
///
/// Each `for` over it is the next epoch. `epochs` gives several in one iterator, which then loads
/// ahead across their ends.
#[pyclass(module = "tallow", frozen, generic)]
pub(crate) struct Loader {
    source: Arc<dyn Source>,
    place: Arc<Place>,
}

/// Where a loader's own iterators are.
pub(crate) struct Place(Mutex<Mark>);

#[derive(Clone, Copy)]
struct Mark {
    cursor: Cursor,
    next: NextFor,
}

/// What the next `for` over the loader gives.
#[derive(Clone, Copy, PartialEq)]
enum NextFor {
    /// A whole epoch. As with a `DataLoader`, an epoch that was left early is not continued.
    Epoch,
    /// The rest of the epoch of a state that was just loaded.
    Rest,
    /// Nothing: `set_epoch` has named the epoch whose last batch that state comes after.
    Nothing,
}

impl Place {
    fn lock(&self) -> MutexGuard<'_, Mark> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn advance(&self, cursor: Cursor) {
        *self.lock() = Mark { cursor, next: NextFor::Epoch };
    }

    pub(crate) fn load(&self, cursor: Cursor) {
        *self.lock() = Mark { cursor, next: NextFor::Rest };
    }
}

impl Loader {
    pub(crate) fn new(source: impl Source + 'static) -> Self {
        let mark = Mark { cursor: source.stream(0..ENDLESS).cursor(), next: NextFor::Epoch };
        Self { source: Arc::new(source), place: Arc::new(Place(mark.into())) }
    }

    fn batches(&self, py: Python<'_>, epochs: Epochs) -> PyResult<Batches> {
        torch::refuse_worker(py)?;
        Ok(Batches::new(Arc::clone(&self.source), epochs))
    }
}

#[pymethods]
impl Loader {
    /// The batches of one epoch.
    fn epoch(&self, py: Python<'_>, epoch: u64) -> PyResult<Batches> {
        self.epochs(py, epoch, Some(epoch.saturating_add(1)))
    }

    /// The batches of the epochs in `range(start, stop)`, or with `None` for `stop`, without end.
    #[pyo3(signature = (start, stop))]
    fn epochs(&self, py: Python<'_>, start: u64, stop: Option<u64>) -> PyResult<Batches> {
        self.batches(py, Epochs::Range(start..stop.unwrap_or(ENDLESS).max(start)))
    }

    /// Makes the next `for` that epoch, or what a state that was just loaded has left of it.
    fn set_epoch(&self, epoch: u64) {
        let mut mark = self.place.lock();
        let is_loaded = mark.next != NextFor::Epoch;
        let is_at_its_end =
            mark.cursor.place() == 0 && mark.cursor.epoch().checked_sub(1) == Some(epoch);
        if is_loaded && mark.cursor.epoch() == epoch {
            mark.next = NextFor::Rest;
        } else if is_loaded && is_at_its_end {
            mark.next = NextFor::Nothing;
        } else {
            *mark =
                Mark { cursor: self.source.stream(epoch..ENDLESS).cursor(), next: NextFor::Epoch };
        }
    }

    /// Where the next batch of a `for` over this loader begins. It is the same on every rank.
    fn state_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let cursor = self.place.lock().cursor;
        arguments::state_dict(py, cursor)
    }

    /// Makes the next `for` go on from a state, on any number of ranks and with any batch size.
    #[pyo3(signature = (state, *, ignore_content = false, ignore_data = false))]
    fn load_state_dict(
        &self,
        state: &Bound<'_, PyAny>,
        ignore_content: bool,
        ignore_data: bool,
    ) -> PyResult<()> {
        let cursor = arguments::cursor(state, ignore_content, ignore_data)?;
        let source = Arc::clone(&self.source);
        let stream = interruptible(state.py(), move || source.resumed(0..ENDLESS, &cursor))?;
        self.place.load(stream.cursor());
        Ok(())
    }

    fn __iter__(&self, py: Python<'_>) -> PyResult<Batches> {
        let Mark { cursor, next } = *self.place.lock();
        let own = |epoch| self.batches(py, Epochs::OfLoader(epoch, Arc::clone(&self.place)));
        match next {
            NextFor::Epoch => own(cursor.epoch().saturating_add((cursor.place() > 0).into())),
            NextFor::Rest => {
                let batches = own(cursor.epoch())?;
                batches.resume(py, cursor).map(|()| batches)
            }
            NextFor::Nothing => {
                self.place.load(cursor);
                self.epochs(py, cursor.epoch(), Some(cursor.epoch()))
            }
        }
    }

    /// The batches in a whole epoch.
    fn __len__(&self) -> usize {
        let epoch = self.place.lock().cursor.epoch();
        self.source.plan().steps_in(epoch) as usize
    }

    fn __getitem__(&self, _key: &Bound<'_, PyAny>) -> PyResult<()> {
        Err(torch::not_a_dataset("indexed"))
    }

    fn __reduce__(&self) -> PyResult<()> {
        Err(torch::not_a_dataset("pickled; save its `state_dict()`"))
    }
}
