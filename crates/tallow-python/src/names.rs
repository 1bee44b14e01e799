//! Long lists of names, which programs index in their loops.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyList;

/// A list that is made at its first use, and is the same object from then on.
pub(crate) struct Names(PyOnceLock<Py<PyList>>);

impl Default for Names {
    fn default() -> Self {
        Self(PyOnceLock::new())
    }
}

impl Names {
    pub(crate) fn get<N: IntoIterator<Item: AsRef<str>>>(
        &self,
        py: Python<'_>,
        names: impl FnOnce() -> N,
    ) -> PyResult<Py<PyList>> {
        let list = self.0.get_or_try_init(py, || {
            let list = PyList::empty(py);
            for name in names() {
                list.append(name.as_ref())?;
            }
            PyResult::Ok(list.unbind())
        })?;
        Ok(list.clone_ref(py))
    }
}
