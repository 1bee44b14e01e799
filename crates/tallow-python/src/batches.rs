//! The iterator of batches.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::PyDict;
use tallow_loader::Cursor;

use crate::background::{PATIENCE, between_waits, interruptible, panicked};
use crate::errors::forked;
use crate::loader::Place;
use crate::source::{Source, Stream};
use crate::{arguments, torch};

/// The end of epochs that have none.
pub(crate) const ENDLESS: u64 = u64::MAX;

pub(crate) enum Epochs {
    Range(Range<u64>),
    /// One `for` over a loader: this epoch, or that of a state that is loaded.
    OfLoader(u64, Arc<Place>),
}

impl Epochs {
    fn range(&self, resumed: Option<Cursor>) -> Range<u64> {
        match self {
            Self::Range(range) => range.clone(),
            Self::OfLoader(epoch, _) => {
                let epoch = resumed.map_or(*epoch, |cursor| cursor.epoch());
                epoch..epoch.saturating_add(1)
            }
        }
    }
}

/// Batches in order, loaded ahead on threads that start with the first one.
#[pyclass(module = "tallow", frozen, generic)]
pub(crate) struct Batches {
    source: Arc<dyn Source>,
    epochs: Epochs,
    /// Never locked while Python code runs, so a signal handler can take the state.
    running: Mutex<Running>,
    process: u32,
}

struct Running {
    stream: Box<dyn Stream>,
    has_workers: bool,
}

impl Running {
    /// Ending workers waits for the batches that they have begun, which a stalled store can make long.
    fn replace(&mut self, stream: Box<dyn Stream>) {
        let old = std::mem::replace(&mut self.stream, stream);
        if std::mem::take(&mut self.has_workers) {
            let _ = std::thread::Builder::new().spawn(move || drop(old));
        }
    }
}

impl Batches {
    pub(crate) fn new(source: Arc<dyn Source>, epochs: Epochs) -> Self {
        let running = Running { stream: source.stream(epochs.range(None)), has_workers: false };
        Self { source, epochs, running: running.into(), process: std::process::id() }
    }

    pub(crate) fn resume(&self, py: Python<'_>, cursor: Cursor) -> PyResult<()> {
        let source = Arc::clone(&self.source);
        let epochs = self.epochs.range(Some(cursor));
        let stream = interruptible(py, move || source.resumed(epochs, &cursor))?;
        if let Epochs::OfLoader(_, place) = &self.epochs {
            place.load(stream.cursor());
        }
        self.lock(py)?.replace(stream);
        Ok(())
    }

    fn lock(&self, py: Python<'_>) -> PyResult<MutexGuard<'_, Running>> {
        if self.process != std::process::id() {
            torch::refuse_worker(py)?;
            return Err(forked("iterator"));
        }
        self.running.lock_py_attached(py).map_err(|_| panicked())
    }

    /// The stream, once it has a batch or has ended. A batch that is ready costs no release of the GIL.
    fn ready(&self, py: Python<'_>) -> PyResult<MutexGuard<'_, Running>> {
        loop {
            between_waits(py)?;
            let mut running = self.lock(py)?;
            running.has_workers = true;
            let stream = &mut running.stream;
            if stream.wait(Duration::ZERO) || py.detach(|| stream.wait(PATIENCE)) {
                return Ok(running);
            }
        }
    }
}

#[pymethods]
impl Batches {
    /// Where the next batch begins. It is the same on every rank, and is the cursor that Rust stores.
    fn state_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let cursor = self.lock(py)?.stream.cursor();
        arguments::state_dict(py, cursor)
    }

    /// Goes on from a state, to the same end, on any number of ranks and with any batch size.
    #[pyo3(signature = (state, *, ignore_content = false, ignore_data = false))]
    fn load_state_dict(
        &self,
        state: &Bound<'_, PyAny>,
        ignore_content: bool,
        ignore_data: bool,
    ) -> PyResult<()> {
        self.resume(state.py(), arguments::cursor(state, ignore_content, ignore_data)?)
    }

    /// The seconds that were spent waiting for batches.
    #[getter]
    fn waited(&self, py: Python<'_>) -> PyResult<f64> {
        Ok(self.lock(py)?.stream.waited().as_secs_f64())
    }

    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let mut running = self.ready(py)?;
        let batch = running.stream.take();
        running.has_workers = matches!(batch, Ok(Some(_)));
        if let (Epochs::OfLoader(_, place), true) = (&self.epochs, running.has_workers) {
            place.advance(running.stream.cursor());
        }
        drop(running);
        batch?.map(|batch| batch.into_dict(py)).transpose()
    }

    /// The batches of all its epochs, however many have been taken.
    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        let mut epochs = self.epochs.range(None);
        let plan = self.source.plan();
        if epochs.end == ENDLESS {
            return Err(PyTypeError::new_err("these batches have no end; give `epochs` a `stop`"));
        }
        if self.source.has_equal_epochs() {
            return Ok(plan.steps_in(0).saturating_mul(epochs.end - epochs.start) as usize);
        }
        epochs.try_fold(0, |steps, epoch| {
            py.check_signals().map(|()| steps + plan.steps_in(epoch) as usize)
        })
    }

    fn __bool__(&self) -> bool {
        !self.epochs.range(None).is_empty()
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
        if let Ok(running) = self.running.get_mut() {
            running.replace(self.source.stream(0..0));
        }
    }
}
