//! An entry's frame: its length (u32), that length's CRC-32, the body, the body's CRC-32.
//!
//! The length has a checksum of its own so that a cut entry is told from a damaged one, and the
//! next entry is found after damage.

use tallow_files::Format;

pub(crate) const FORMAT: Format = Format::new("run journal", *b"TLWJOURN", 1);
pub(crate) const HEADER_BYTES: usize = 8;
pub(crate) const OVERHEAD_BYTES: usize = HEADER_BYTES + 4;
pub(crate) const MAX_BODY_BYTES: usize = 1 << 24;

/// Appends a frame around what `write_body` appends.
pub(crate) fn append(out: &mut Vec<u8>, write_body: impl FnOnce(&mut Vec<u8>)) {
    let body = out.len() + HEADER_BYTES;
    out.resize(body, 0);
    write_body(out);
    let length = ((out.len() - body) as u32).to_le_bytes();
    out[body - 8..body - 4].copy_from_slice(&length);
    out[body - 4..body].copy_from_slice(&crc32fast::hash(&length).to_le_bytes());
    out.extend(crc32fast::hash(&out[body..]).to_le_bytes());
}

/// The length of the whole frame, if `bytes` begin with a sound header.
pub(crate) fn length(bytes: &[u8]) -> Option<usize> {
    let length_bytes = verified(bytes.get(..HEADER_BYTES)?)?;
    let body_bytes = u32::from_le_bytes(*length_bytes.first_chunk()?) as usize;
    (1..=MAX_BODY_BYTES).contains(&body_bytes).then(|| body_bytes + OVERHEAD_BYTES)
}

/// The body of a whole frame, if it is sound.
pub(crate) fn body(frame: &[u8]) -> Option<&[u8]> {
    if length(frame) != Some(frame.len()) {
        return None;
    }
    verified(frame.get(HEADER_BYTES..)?)
}

fn verified(bytes: &[u8]) -> Option<&[u8]> {
    let (covered, checksum) = bytes.split_last_chunk()?;
    (crc32fast::hash(covered).to_le_bytes() == *checksum).then_some(covered)
}
