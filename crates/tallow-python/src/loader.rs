//! A split of a dataset, which is iterated as PyTorch's `DataLoader` is.

use std::sync::Arc;

use pyo3::prelude::*;

use crate::background::interruptible;
use crate::batches::{Batches, Epochs};
use crate::position::Position;
use crate::share::Share;
use crate::source::{ENDLESS, Source};
use crate::tensors::Form;
use crate::{arguments, torch};

/// The batches of one split, for this rank.
///
/// Each `for` over it is the next epoch. `epochs` gives several in one iterator, which then loads
/// ahead across their ends.
#[pyclass(module = "tallow", frozen, generic)]
pub(crate) struct Loader {
    share: Arc<Share>,
    position: Arc<Position>,
    form: Form,
    /// The rows in a batch, on each rank. `None` for scenes, whose buckets decide it.
    #[pyo3(get)]
    batch_size: Option<usize>,
}

impl Loader {
    pub(crate) fn new(
        source: impl Source + 'static,
        follows_group: bool,
        batch_size: Option<usize>,
    ) -> Self {
        Self {
            position: Position::new(source.start_of(0)).into(),
            share: Share::new(Arc::new(source), follows_group).into(),
            form: Form::Arrays,
            batch_size,
        }
    }

    fn batches(&self, py: Python<'_>, epochs: Epochs) -> PyResult<Batches> {
        torch::refuse_worker(py)?;
        Ok(Batches::new(Arc::clone(&self.share), epochs, self.form))
    }
}

#[pymethods]
impl Loader {
    /// This loader, at the same position, with PyTorch's tensors in place of arrays. Ids are `int64`.
    fn tensors(&self) -> Self {
        Self {
            share: Arc::clone(&self.share),
            position: Arc::clone(&self.position),
            form: Form::Tensors,
            batch_size: self.batch_size,
        }
    }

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
    fn set_epoch(&self, py: Python<'_>, epoch: u64) -> PyResult<()> {
        self.position.set_epoch(self.share.source(py)?.start_of(epoch));
        Ok(())
    }

    /// The loader itself, since trainers call `set_epoch` on a loader's sampler.
    #[getter]
    fn sampler(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    /// `None`. Lightning reads it from any loader that has a sampler.
    #[getter]
    fn batch_sampler(&self) {}

    /// Where the next batch of a `for` over this loader begins. It is the same on every rank.
    fn state_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        arguments::as_dict(py, &self.position.cursor())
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
        let source = self.share.source(state.py())?;
        let stream = interruptible(state.py(), move || source.resumed(0..ENDLESS, &cursor))?;
        self.position.load(stream.cursor());
        Ok(())
    }

    fn __iter__(&self, py: Python<'_>) -> PyResult<Batches> {
        self.batches(py, Epochs::OfLoader(Arc::clone(&self.position)))
    }

    /// The batches in a whole epoch.
    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        let epoch = self.position.cursor().epoch();
        Ok(self.share.source(py)?.plan().steps_in(epoch) as usize)
    }

    fn __getitem__(&self, _key: &Bound<'_, PyAny>) -> PyResult<()> {
        Err(torch::not_a_dataset("indexed"))
    }

    fn __reduce__(&self) -> PyResult<()> {
        Err(torch::not_a_dataset("pickled; save its `state_dict()`"))
    }
}
