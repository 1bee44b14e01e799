//! Any `Serialize` value as flat names and texts.

use serde::Serialize;
use serde_json::Value;

use crate::Error;

/// Nested names are joined by `.`. A list of plain values stays one param, as JSON.
pub(crate) fn flatten(
    prefix: &str,
    params: &impl Serialize,
) -> Result<Vec<(String, String)>, Error> {
    // Through text, so that an `f32` of 0.1 stays 0.1 rather than its `f64` expansion.
    let value = serde_json::to_string(params).and_then(|text| serde_json::from_str::<Value>(&text));
    let value = value.map_err(|error| Error::Params(error.to_string()))?;
    if prefix.is_empty() && !value.is_object() {
        return Err(Error::Params(
            "expected a struct or a map; give a single value to `param`".into(),
        ));
    }
    let mut flat = Vec::new();
    walk(prefix.into(), value, &mut flat);
    Ok(flat)
}

fn walk(key: String, value: Value, flat: &mut Vec<(String, String)>) {
    let below = |name: String| if key.is_empty() { name } else { format!("{key}.{name}") };
    match value {
        Value::Object(fields) if !fields.is_empty() || key.is_empty() => {
            for (name, value) in fields {
                walk(below(name), value, flat);
            }
        }
        Value::Array(items) if items.iter().any(Value::is_object) => {
            for (index, item) in items.into_iter().enumerate() {
                walk(below(index.to_string()), item, flat);
            }
        }
        Value::String(text) => flat.push((key, text)),
        plain => flat.push((key, plain.to_string())),
    }
}
