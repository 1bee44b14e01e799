//! Tallow's errors as Python's, with their messages.

use std::fmt::Display;
use std::io::{self, ErrorKind};

use pyo3::exceptions::{PyMemoryError, PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

pub(crate) trait Failure: Display {
    /// A `ValueError` unless the system or a thread is to blame.
    fn to_python(&self) -> PyErr;
}

pub(crate) trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T, E: Failure> OrRaise<T> for Result<T, E> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| error.to_python())
    }
}

pub(crate) fn value_error(message: impl Display) -> PyErr {
    PyValueError::new_err(message.to_string())
}

pub(crate) fn forked(what: &str) -> PyErr {
    PyRuntimeError::new_err(format!(
        "this {what} was made before the process forked, and a fork has none of its threads; make a new one here"
    ))
}

impl Failure for tallow_files::Error {
    fn to_python(&self) -> PyErr {
        let Self::Io { cause, .. } = self else { return value_error(self) };
        match cause.kind() {
            ErrorKind::InvalidData | ErrorKind::InvalidInput | ErrorKind::UnexpectedEof => {
                value_error(self)
            }
            kind => io::Error::new(kind, self.to_string()).into(),
        }
    }
}

impl Failure for tallow_loader::Error {
    fn to_python(&self) -> PyErr {
        match self {
            Self::OutOfMemory { .. } => PyMemoryError::new_err(self.to_string()),
            Self::Forked | Self::Panic { .. } | Self::Threads { .. } => {
                PyRuntimeError::new_err(self.to_string())
            }
            _ => value_error(self),
        }
    }
}

impl Failure for dbg_log::Error {
    fn to_python(&self) -> PyErr {
        match self {
            Self::Sink(_) => PyOSError::new_err(self.to_string()),
            _ => value_error(self),
        }
    }
}

impl Failure for tallow_runs::Error {
    fn to_python(&self) -> PyErr {
        match self {
            Self::File(inner) => inner.to_python(),
            Self::Unwritten { .. } => PyOSError::new_err(self.to_string()),
            _ => value_error(self),
        }
    }
}

/// The errors of a config file.
impl Failure for anyhow::Error {
    fn to_python(&self) -> PyErr {
        match self.downcast_ref::<tallow_files::Error>() {
            Some(inner) => inner.to_python(),
            None => value_error(format!("{self:#}")),
        }
    }
}

/// For each error, the variants that only carry another.
macro_rules! failures {
    ($($error:ty: $($wrapper:ident),*;)*) => {$(
        impl Failure for $error {
            fn to_python(&self) -> PyErr {
                match self {
                    $(Self::$wrapper(inner) => inner.to_python(),)*
                    _ => value_error(self),
                }
            }
        }
    )*};
}

failures! {
    tallow_cells::Error: File, Loader, Delta;
    tallow_delta::Error: File;
    tallow_go::Error: File, Record, Tokens;
    tallow_mlflow::Error: File, Journal, Log;
    tallow_multiview::Error: File, Loader;
    tallow_tfrecord::Error: File;
    tallow_tokens::Error: File, Record, Loader;
}
