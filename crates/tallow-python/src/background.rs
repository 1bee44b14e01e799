//! Work that may take long runs on a thread, so that the caller can release the GIL and heed Ctrl-C.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::errors::{Failure, OrRaise, forked};
use crate::warnings;

/// How long a wait goes without a look at signals and warnings.
pub(crate) const PATIENCE: Duration = Duration::from_millis(50);

pub(crate) fn between_waits(py: Python<'_>) -> PyResult<()> {
    warnings::pass_on(py)?;
    py.check_signals()
}

/// After Ctrl-C, `work` runs to its end unheeded.
pub(crate) fn interruptible<T: Send + 'static, E: Failure>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> PyResult<T> {
    Background::start(|| work().or_raise())?.wait(py)?
}

pub(crate) struct Background<T> {
    result: Mutex<Receiver<T>>,
    process: u32,
}

impl<T: Send + 'static> Background<T> {
    pub(crate) fn start(work: impl FnOnce() -> T + Send + 'static) -> PyResult<Self> {
        let (sender, result) = channel();
        std::thread::Builder::new()
            .name("tallow-python".into())
            .spawn(move || drop(sender.send(work())))?;
        Ok(Self { result: result.into(), process: std::process::id() })
    }

    /// It can be called again after a signal has raised.
    pub(crate) fn wait(&mut self, py: Python<'_>) -> PyResult<T> {
        self.wait_and(py, || Ok(()))
    }

    /// As [`wait`](Self::wait), with a call of `meanwhile` whenever signals are looked at.
    pub(crate) fn wait_and(
        &mut self,
        py: Python<'_>,
        meanwhile: impl Fn() -> PyResult<()>,
    ) -> PyResult<T> {
        if self.process != std::process::id() {
            return Err(forked("reader"));
        }
        let result = self.result.get_mut().map_err(|_| panicked())?;
        loop {
            let result = &mut *result;
            match py.detach(move || result.recv_timeout(PATIENCE)) {
                Ok(value) => return warnings::pass_on(py).map(|()| value),
                Err(RecvTimeoutError::Timeout) => {
                    between_waits(py)?;
                    meanwhile()?;
                }
                Err(RecvTimeoutError::Disconnected) => return Err(panicked()),
            }
        }
    }
}

pub(crate) fn panicked() -> PyErr {
    PyRuntimeError::new_err("Tallow panicked; its message is on standard error")
}
