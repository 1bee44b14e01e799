//! Keyword arguments and `config=` files as the libraries' configs.

use std::path::Path;

use pyo3::exceptions::{PyException, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tallow::ConfigFile;
use tallow_multiview::SceneConfig;

use crate::arguments::{Others, json};
use crate::errors::{OrRaise, value_error};

/// A call's `**settings`.
pub(crate) type Settings<'py> = Bound<'py, PyDict>;

/// For serde's messages.
const IN_PYTHONS_WORDS: [(&str, &str); 5] = [
    ("unknown field", "unknown setting"),
    ("expected a sequence", "expected a list"),
    ("expected usize", "expected a whole number from 0"),
    ("expected u32", "expected a whole number from 0 to below 2**32"),
    ("expected u64", "expected a whole number from 0"),
];

/// A table of a config file, as the command reads it, with the keyword arguments over it.
pub(crate) fn of_table<C: DeserializeOwned + Serialize + Default>(
    file: Option<&Path>,
    table: &str,
    settings: Option<&Settings<'_>>,
) -> PyResult<C> {
    over(ConfigFile::read(file).or_raise()?.table(table).or_raise()?, settings)
}

/// As [`of_table`]. The file may also be a trainer's YAML.
pub(crate) fn of_scenes(
    file: Option<&Path>,
    settings: Option<&Settings<'_>>,
) -> PyResult<SceneConfig> {
    over(ConfigFile::read(file).or_raise()?.scenes().or_raise()?, settings)
}

/// A config with the keyword arguments in place of its own values. `None` leaves a value as it is.
pub(crate) fn over<C: DeserializeOwned + Serialize>(
    config: C,
    settings: Option<&Settings<'_>>,
) -> PyResult<C> {
    let mut table: Map<String, Value> =
        serde_json::to_value(config).and_then(serde_json::from_value).map_err(value_error)?;
    let known: Vec<_> = table.keys().map(|name| format!("`{name}`")).collect();
    for (name, value) in settings.into_iter().flatten() {
        if value.is_none() {
            continue;
        }
        let name = name.to_string();
        let plain = plain(&name, &value).map_err(|error| named(value.py(), &name, error))?;
        // Rust's name for the setting. Beside `match`, serde would call it a duplicate.
        if name == "match_columns" {
            table.remove("match");
        }
        table.insert(name, plain);
    }
    serde_path_to_error::deserialize(Value::Object(table)).map_err(|error| {
        let mut message = error.to_string();
        for (serdes, pythons) in IN_PYTHONS_WORDS {
            message = message.replace(serdes, pythons);
        }
        if !error.inner().to_string().starts_with("unknown field") {
            return value_error(message);
        }
        // Serde lists the fields only for a struct that has none flattened.
        if message.contains("expected") {
            return PyTypeError::new_err(message);
        }
        PyTypeError::new_err(format!("{message}, expected one of {}", known.join(", ")))
    })
}

fn plain(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Value> {
    if name == "dtype" && !value.is_instance_of::<PyString>() {
        // Such as `np.uint16`.
        let dtype = value.py().import("numpy")?.call_method1("dtype", (value,))?;
        return Ok(dtype.str()?.to_string().into());
    }
    json(value, Others::Refused)
}

/// The error with the setting's name before it. Ctrl-C stays as it is.
fn named(py: Python<'_>, name: &str, error: PyErr) -> PyErr {
    if !error.is_instance_of::<PyException>(py) {
        return error;
    }
    PyErr::from_type(error.get_type(py), format!("{name}: {}", error.value(py)))
}
