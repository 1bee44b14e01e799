//! The fast path from an `Example` to one feature's ids.
//!
//! It takes only the layout that protobuf's writers produce, and gives `None` for anything else,
//! sound or not, so that prost has the last word.

use crate::varint;

/// The keys of length-delimited fields 1, 2 and 3.
const FIELD_1: u8 = 0x0a;
const FIELD_2: u8 = 0x12;
const FIELD_3: u8 = 0x1a;

pub(crate) fn append(example: &[u8], name: &str, ids: &mut Vec<u32>) -> Option<()> {
    let mut features = only_field(example, FIELD_1)?;
    let mut wanted = None;
    while !features.is_empty() {
        let mut entry = next_field(&mut features, FIELD_1)?;
        let key = next_field(&mut entry, FIELD_1)?;
        let feature = only_field(entry, FIELD_2)?;
        // Of a map's entries with one key, the last counts.
        if key == name.as_bytes() {
            wanted = Some(feature);
        }
    }
    varint::append_all(only_field(only_field(wanted?, FIELD_3)?, FIELD_1)?, ids)
}

fn next_field<'a>(message: &mut &'a [u8], key: u8) -> Option<&'a [u8]> {
    *message = message.strip_prefix(&[key])?;
    let length = varint::take(message)?;
    message.split_off(..length as usize)
}

fn only_field(mut message: &[u8], key: u8) -> Option<&[u8]> {
    let field = next_field(&mut message, key)?;
    if message.is_empty() { Some(field) } else { None }
}
