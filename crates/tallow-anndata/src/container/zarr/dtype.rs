//! Zarr's names for types, and its fill values.

use serde_json::Value;
use tallow_files::{NumberKind, NumberType};

use crate::container::Element;

/// Reads a type of Zarr 2, which has NumPy's names, such as `<f4`.
pub(super) fn of_version_2(dtype: &Value) -> Option<Element> {
    let (order, rest) = dtype.as_str()?.split_at_checked(1)?;
    let (kind, size) = rest.split_at_checked(1)?;
    let number = |kind| NumberType::new(kind, size.parse().ok()?, order == ">");
    Some(match kind {
        "O" => Element::Text,
        "S" => Element::Padded(length(size.parse().ok()?)?, '\0'),
        "U" if order == "<" => Element::Utf32(4 * length(size.parse().ok()?)?),
        "b" => Element::Bool(number(NumberKind::Unsigned)?),
        "u" => Element::Number(number(NumberKind::Unsigned)?),
        "i" => Element::Number(number(NumberKind::Signed)?),
        "f" => Element::Number(number(NumberKind::Float)?),
        _ => return None,
    })
}

/// Reads a type of Zarr 3: a name such as `float32`, or an object with a name and a length.
pub(super) fn of_version_3(data_type: &Value, is_big_endian: bool) -> Option<Element> {
    let bytes = || length(data_type["configuration"]["length_bytes"].as_u64()?);
    let kinds =
        [("uint", NumberKind::Unsigned), ("int", NumberKind::Signed), ("float", NumberKind::Float)];
    Some(match data_type.get("name").unwrap_or(data_type).as_str()? {
        "string" => Element::Text,
        "null_terminated_bytes" => Element::Padded(bytes()?, '\0'),
        "fixed_length_utf32" if !is_big_endian => Element::Utf32(bytes()?),
        "bool" => Element::Bool(NumberType::new(NumberKind::Unsigned, 1, false)?),
        name => {
            let (bits, kind) =
                kinds.iter().find_map(|(start, kind)| Some((name.strip_prefix(start)?, *kind)))?;
            let bits = bits.parse::<usize>().ok().filter(|bits| bits % 8 == 0)?;
            Element::Number(NumberType::new(kind, bits / 8, is_big_endian)?)
        }
    })
}

/// The length of a fixed-length string, if it is plausible.
fn length(stated: u64) -> Option<usize> {
    (1..=1 << 16).contains(&stated).then_some(stated as usize)
}

/// A fill value as the bytes of one element. `None` if it does not fit the type.
pub(super) fn fill_of(value: &Value, element: &Element) -> Option<Vec<u8>> {
    let Some(numbers) = element.numbers() else {
        let text = value.as_str().unwrap_or_default();
        return match element {
            Element::Text => Some(text.into()),
            _ => text.is_empty().then(|| vec![0; element.bytes()]),
        };
    };
    let bits = match value {
        Value::Null => 0,
        Value::Bool(value) => u64::from(*value),
        Value::String(text) if text.starts_with("0x") => {
            u64::from_str_radix(&text[2..], 16).ok()?
        }
        // "NaN", "Infinity" and "-Infinity".
        Value::String(text) => bits_of_float(text.parse().ok()?, numbers)?,
        _ if numbers.kind() == NumberKind::Float => bits_of_float(value.as_f64()?, numbers)?,
        _ => value.as_u64().unwrap_or(value.as_f64()? as i64 as u64),
    };
    let mut bytes = bits.to_le_bytes()[..numbers.bytes()].to_vec();
    if numbers.is_big_endian() {
        bytes.reverse();
    }
    Some(bytes)
}

/// A float's bits in the given type. `None` if that is a type of integers.
fn bits_of_float(value: f64, numbers: NumberType) -> Option<u64> {
    if numbers.kind() != NumberKind::Float {
        return None;
    }
    Some(match numbers.bytes() {
        2 => half::f16::from_f64(value).to_bits().into(),
        4 => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    })
}
