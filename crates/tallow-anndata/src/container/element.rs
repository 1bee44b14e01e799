//! What an array's elements are, and how each reads as a label.

use tallow_files::{NumberKind, NumberType};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Element {
    Number(NumberType),
    Bool(NumberType),
    /// UTF-8 of a fixed length in bytes, and what pads it.
    Padded(usize, char),
    /// NumPy's `<U`, of a fixed length in bytes.
    Utf32(usize),
    /// Strings of any length, which have no bytes of their own.
    Text,
    /// A record's length in bytes, and its fields.
    Record(usize, Vec<Field>),
    /// A fixed count of numbers, as a field of a record may be.
    Numbers(NumberType, usize),
    /// A type that is not read, and its length in bytes.
    Other(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Field {
    pub(crate) name: String,
    pub(super) first_byte: usize,
    pub(super) element: Element,
}

impl Element {
    pub(crate) fn bytes(&self) -> usize {
        match *self {
            Self::Number(numbers) | Self::Bool(numbers) => numbers.bytes(),
            Self::Padded(bytes, _) | Self::Utf32(bytes) => bytes,
            Self::Record(bytes, _) | Self::Other(bytes) => bytes,
            Self::Numbers(numbers, count) => numbers.bytes() * count,
            Self::Text => size_of::<String>(),
        }
    }

    pub(crate) fn numbers(&self) -> Option<NumberType> {
        match *self {
            Self::Number(numbers) | Self::Bool(numbers) => Some(numbers),
            _ => None,
        }
    }

    /// Strings, or numbers as Python prints them. A NaN is a missing value.
    pub(super) fn texts(&self, bytes: &[u8]) -> Option<Vec<Option<String>>> {
        let each = bytes.chunks(self.bytes().max(1));
        Some(match *self {
            Self::Padded(1.., filler) => {
                let text = |bytes| String::from_utf8_lossy(bytes).trim_end_matches(filler).into();
                each.map(text).map(Some).collect()
            }
            Self::Utf32(1..) => each.map(text_of_utf32).map(Some).collect(),
            Self::Bool(numbers) => {
                let text = |number| Some(if number == 0.0 { "False" } else { "True" }.into());
                numbers.decode(bytes).into_iter().map(text).collect()
            }
            Self::Number(numbers) => texts_of_numbers(numbers, bytes),
            _ => return None,
        })
    }
}

fn text_of_utf32(bytes: &[u8]) -> String {
    let points = bytes.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes));
    let letter = |point| char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER);
    points.take_while(|&point| point != 0).map(letter).collect()
}

/// Numbers as Python prints them, and `None` for NaN.
fn texts_of_numbers(numbers: NumberType, bytes: &[u8]) -> Vec<Option<String>> {
    let is_float = numbers.kind() == NumberKind::Float;
    if !is_float && numbers.bytes() == 8 {
        return texts_of_long_integers(numbers, bytes);
    }
    let mut texts = Vec::new();
    for number in numbers.decode(bytes) {
        texts.push(if number.is_nan() {
            None
        } else if !is_float {
            Some((number as i64).to_string())
        } else if numbers.bytes() == 8 {
            Some(format!("{number:?}"))
        } else {
            Some(format!("{:?}", number as f32))
        });
    }
    texts
}

/// Integers of 64 bits are printed without going through `f64`, in which different ids would be equal.
fn texts_of_long_integers(numbers: NumberType, bytes: &[u8]) -> Vec<Option<String>> {
    let read = if numbers.is_big_endian() { u64::from_be_bytes } else { u64::from_le_bytes };
    let text = |id: u64| match numbers.kind() {
        NumberKind::Signed => id.cast_signed().to_string(),
        _ => id.to_string(),
    };
    bytes.as_chunks().0.iter().copied().map(read).map(text).map(Some).collect()
}
