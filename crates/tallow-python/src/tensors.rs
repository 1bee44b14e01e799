//! Batches of PyTorch's tensors, which trainers know how to move to a device.

use numpy::{IntoPyArray, PyArrayDyn, PyArrayMethods, PyUntypedArray};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;

/// What a batch's arrays are.
#[derive(Clone, Copy)]
pub(crate) enum Form {
    Arrays,
    Tensors,
}

impl Form {
    pub(crate) fn apply(self, batch: &Bound<'_, PyDict>) -> PyResult<()> {
        match self {
            Self::Arrays => Ok(()),
            Self::Tensors => replace_arrays(batch),
        }
    }
}

fn replace_arrays(batch: &Bound<'_, PyDict>) -> PyResult<()> {
    static FROM_NUMPY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let from_numpy = FROM_NUMPY.import(batch.py(), "torch", "from_numpy")?;
    for (key, value) in batch {
        if let Ok(inner) = value.cast::<PyDict>() {
            replace_arrays(inner)?;
        } else if value.is_instance_of::<PyUntypedArray>() {
            batch.set_item(key, from_numpy.call1((ids_as_i64(value),))?)?;
        }
    }
    Ok(())
}

/// PyTorch's embeddings and losses take no wide unsigned integers. NumPy's own conversion would
/// release the GIL, which a busy thread then keeps for milliseconds.
fn ids_as_i64(array: Bound<'_, PyAny>) -> Bound<'_, PyAny> {
    let py = array.py();
    if let Ok(ids) = array.cast::<PyArrayDyn<u32>>() {
        return ids.readonly().as_array().mapv(i64::from).into_pyarray(py).into_any();
    }
    if let Ok(ids) = array.cast::<PyArrayDyn<u64>>() {
        return ids.readonly().as_array().mapv(u64::cast_signed).into_pyarray(py).into_any();
    }
    array
}
