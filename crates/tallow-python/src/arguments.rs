//! Python's values as JSON, cursors, paths and arrays.

use std::path::{Path, PathBuf};

use ndarray::Dimension;
use numpy::{
    Element, PyArray, PyArrayMethods, PyReadonlyArray, PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBool, PyFloat, PyInt, PyMapping, PySequence, PyString};
use serde::Serialize;
use serde_json::{Number, Value};
use tallow_loader::Cursor;

use crate::errors::{OrRaise, value_error};
use crate::torch;

/// A list may hold itself.
const MOST_LEVELS: usize = 32;

/// What becomes of a value that JSON has no form for.
#[derive(Clone, Copy)]
pub(crate) enum Others {
    Refused,
    AsText,
}

pub(crate) fn cursor(
    state: &Bound<'_, PyAny>,
    ignore_content: bool,
    ignore_data: bool,
) -> PyResult<Cursor> {
    let mut cursor: Cursor = serde_json::from_value(json(state, Others::Refused)?)
        .map_err(|cause| value_error(format!("this is not the state of a loader: {cause}")))?;
    if ignore_content {
        cursor = cursor.ignoring_content();
    }
    if ignore_data {
        cursor = cursor.ignoring_data();
    }
    Ok(cursor)
}

/// A cursor or a summary, with the keys that Rust stores and the command prints.
pub(crate) fn as_dict<'py>(py: Python<'py>, value: &impl Serialize) -> PyResult<Bound<'py, PyAny>> {
    py.import("json")?.call_method1("loads", (serde_json::to_string(value).map_err(value_error)?,))
}

pub(crate) fn json(value: &Bound<'_, PyAny>, others: Others) -> PyResult<Value> {
    nested(value, others, MOST_LEVELS)
}

fn nested(value: &Bound<'_, PyAny>, others: Others, levels: usize) -> PyResult<Value> {
    let levels = levels.checked_sub(1).ok_or_else(|| value_error("it is nested too deeply"))?;
    let inner = |value: Bound<'_, PyAny>| nested(&value, others, levels);
    if let Some(scalar) = scalar(value, others)? {
        return Ok(scalar);
    }
    if let Ok(mapping) = value.cast::<PyMapping>() {
        let entry =
            |key: Bound<'_, PyAny>| Ok((key.str()?.to_string(), inner(mapping.get_item(&key)?)?));
        return mapping.keys()?.into_iter().map(entry).collect();
    }
    if value.cast::<PySequence>().is_ok() {
        return value.try_iter()?.map(|item| inner(item?)).collect();
    }
    // Paths, and the arrays and numbers of NumPy, pandas and PyTorch.
    for method in ["__fspath__", "tolist"] {
        if value.hasattr(method)? {
            return inner(value.call_method0(method)?);
        }
    }
    match others {
        Others::AsText => Ok(value.str()?.to_string().into()),
        Others::Refused => Err(PyTypeError::new_err(format!(
            "expected a number, a text, a path, a list or a dict, not {}",
            value.repr()?
        ))),
    }
}

fn scalar(value: &Bound<'_, PyAny>, others: Others) -> PyResult<Option<Value>> {
    Ok(if value.is_none() {
        Some(Value::Null)
    } else if let Ok(flag) = value.cast::<PyBool>() {
        Some(flag.is_true().into())
    } else if let Ok(text) = value.cast::<PyString>() {
        Some(text.to_str()?.into())
    } else if value.is_instance_of::<PyInt>() {
        value
            .extract::<u64>()
            .map(Value::from)
            .or_else(|_| value.extract::<i64>().map(Value::from))
            .ok()
    } else if let Ok(number) = value.cast::<PyFloat>().map(|number| number.value()) {
        // Scripts write `5e4` for a count. A setting that is a float takes an integer too.
        let is_count = matches!(others, Others::Refused)
            && number.fract() == 0.0
            && number.abs() < 2f64.powi(53);
        if is_count {
            Some((number as i64).into())
        } else {
            Number::from_f64(number).map(Value::from)
        }
    } else {
        None
    })
}

/// Some files are opened late, by when the program may have called `os.chdir`.
pub(crate) fn absolute(path: &Path) -> PyResult<PathBuf> {
    tallow_files::absolute(path).or_raise()
}

/// One path, or a list of them, made [`absolute`].
pub(crate) fn paths(value: &Bound<'_, PyAny>) -> PyResult<Vec<PathBuf>> {
    let refusal = |_: PyErr| {
        PyTypeError::new_err(format!("expected a path or a list of paths, not {value:?}"))
    };
    let paths: Vec<PathBuf> = match value.extract() {
        Ok(path) => vec![path],
        Err(_) => value.extract().map_err(refusal)?,
    };
    paths.iter().map(|path| absolute(path)).collect()
}

/// As [`array`], for integers alone: a mask would pass for the indices 0 and 1.
pub(crate) fn indices<'py, D: Dimension>(
    name: &str,
    value: &Bound<'py, PyAny>,
) -> PyResult<PyReadonlyArray<'py, i64, D>> {
    let any = to_numpy(value)?;
    let dtype = any.getattr("dtype")?;
    if !matches!(dtype.getattr("kind")?.extract()?, 'i' | 'u') {
        return Err(PyTypeError::new_err(format!("{name} must be integer indices, not {dtype}")));
    }
    array(name, &any)
}

/// Any tensor, or anything that NumPy takes, with no copy if its type fits. Floats never become integers.
pub(crate) fn array<'py, T: Element, D: Dimension>(
    name: &str,
    value: &Bound<'py, PyAny>,
) -> PyResult<PyReadonlyArray<'py, T, D>> {
    if value.is_exact_instance_of::<PyUntypedArray>()
        && let Ok(fitting) = value.cast::<PyArray<T, D>>()
        && fitting.is_c_contiguous()
    {
        return Ok(fitting.try_readonly()?);
    }
    let py = value.py();
    let any = to_numpy(value)?;
    if let Some(axes) = D::NDIM
        && any.getattr("ndim")?.extract::<usize>()? != axes
    {
        return Err(value_error(format!(
            "{name} must have {axes} axes, but has the shape {}",
            any.getattr("shape")?
        )));
    }
    let options = [("casting", "same_kind"), ("order", "C")].into_py_dict(py)?;
    options.set_item("copy", false)?;
    let cast = any.call_method("astype", (numpy::dtype::<T>(py),), Some(&options))?;
    Ok(cast.cast_into::<PyArray<T, D>>()?.try_readonly()?)
}

pub(crate) fn to_numpy<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    if value.is_exact_instance_of::<PyUntypedArray>() {
        return Ok(value.clone());
    }
    value.py().import("numpy")?.call_method1("asarray", (torch::on_host(value)?,))
}
