//! Python's values as configs, cursors and arrays.

use std::path::{Path, PathBuf};

use ndarray::Dimension;
use numpy::{Element, PyArray, PyArrayMethods, PyReadonlyArray};
use pyo3::exceptions::{PyException, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBool, PyDict, PyFloat, PyInt, PyMapping, PySequence, PyString};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Number, Value};
use tallow_loader::Cursor;

use crate::errors::{OrRaise, value_error};

/// A list may hold itself.
const MOST_LEVELS: usize = 32;

/// For serde's messages.
const IN_PYTHONS_WORDS: [(&str, &str); 5] = [
    ("unknown field", "unknown setting"),
    ("expected a sequence", "expected a list"),
    ("expected usize", "expected a whole number from 0"),
    ("expected u32", "expected a whole number from 0 to below 2**32"),
    ("expected u64", "expected a whole number from 0"),
];

/// What becomes of a value that JSON has no form for.
#[derive(Clone, Copy)]
pub(crate) enum Others {
    Refused,
    AsText,
}

/// Keyword arguments as the config table of the same keys. `None` leaves a default.
pub(crate) fn config<C: DeserializeOwned + Serialize + Default>(
    settings: Option<&Bound<'_, PyDict>>,
) -> PyResult<C> {
    let mut table = Map::new();
    for (name, value) in settings.into_iter().flatten().filter(|(_, value)| !value.is_none()) {
        let named = |error: PyErr| match error.is_instance_of::<PyException>(value.py()) {
            true => PyErr::from_type(
                error.get_type(value.py()),
                format!("{name}: {}", error.value(value.py())),
            ),
            false => error,
        };
        let plain =
            if name.eq("dtype")? { dtype_name(&value) } else { json(&value, Others::Refused) };
        table.insert(name.to_string(), plain.map_err(named)?);
    }
    serde_path_to_error::deserialize(Value::Object(table)).map_err(|error| {
        let message = IN_PYTHONS_WORDS
            .iter()
            .fold(error.to_string(), |text, (ours, theirs)| text.replace(ours, theirs));
        if !error.inner().to_string().starts_with("unknown field") {
            return value_error(message);
        }
        // Serde lists the fields only for a struct that has none flattened.
        if message.contains("expected") {
            return PyTypeError::new_err(message);
        }
        PyTypeError::new_err(format!("{message}, expected one of {}", setting_names::<C>()))
    })
}

fn setting_names<C: Serialize + Default>() -> String {
    let defaults = serde_json::to_value(C::default()).unwrap_or_default();
    let names = defaults.as_object().into_iter().flat_map(Map::keys);
    names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

/// Such as `np.uint16`, beside a name.
fn dtype_name(value: &Bound<'_, PyAny>) -> PyResult<Value> {
    if value.is_instance_of::<PyString>() {
        return json(value, Others::Refused);
    }
    Ok(value.py().import("numpy")?.call_method1("dtype", (value,))?.str()?.to_string().into())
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

/// The cursor as Rust stores it.
pub(crate) fn state_dict(py: Python<'_>, cursor: Cursor) -> PyResult<Bound<'_, PyAny>> {
    py.import("json")?
        .call_method1("loads", (serde_json::to_string(&cursor).map_err(value_error)?,))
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
    let any = value.py().import("numpy")?.call_method1("asarray", (value,))?;
    let dtype = any.getattr("dtype")?;
    if !matches!(dtype.getattr("kind")?.extract()?, 'i' | 'u') {
        return Err(PyTypeError::new_err(format!("{name} must be integer indices, not {dtype}")));
    }
    array(name, &any)
}

/// Anything that NumPy takes, with no copy if its type fits. Floats never become integers.
pub(crate) fn array<'py, T: Element, D: Dimension>(
    name: &str,
    value: &Bound<'py, PyAny>,
) -> PyResult<PyReadonlyArray<'py, T, D>> {
    let py = value.py();
    let any = py.import("numpy")?.call_method1("asarray", (value,))?;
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
