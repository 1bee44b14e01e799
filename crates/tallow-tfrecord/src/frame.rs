//! A record's frame: the length (u64), its checksum (u32), the data, its checksum (u32).

use crate::Damage;

pub(crate) const HEADER_BYTES: usize = 12;
pub(crate) const FOOTER_BYTES: usize = 4;
pub(crate) const OVERHEAD_BYTES: usize = HEADER_BYTES + FOOTER_BYTES;

/// TensorFlow's masked CRC-32C.
pub(crate) fn checksum(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes).rotate_right(15).wrapping_add(0xa282_ead8)
}

pub(crate) fn header(length: u64) -> [u8; HEADER_BYTES] {
    let mut header = [0; HEADER_BYTES];
    header[..8].copy_from_slice(&length.to_le_bytes());
    header[8..].copy_from_slice(&checksum(&length.to_le_bytes()).to_le_bytes());
    header
}

/// The data's length, if `bytes` begin with a sound header.
pub(crate) fn length(bytes: &[u8]) -> Option<u64> {
    let (length, rest) = bytes.split_first_chunk::<8>()?;
    (checksum(length).to_le_bytes() == *rest.first_chunk()?).then(|| u64::from_le_bytes(*length))
}

/// The data of a whole frame, without verifying it.
pub(crate) fn data(frame: &[u8]) -> &[u8] {
    &frame[HEADER_BYTES..frame.len() - FOOTER_BYTES]
}

/// The checksum that a whole frame ends with.
pub(crate) fn stated_checksum(frame: &[u8]) -> u32 {
    frame.last_chunk().map_or(0, |footer| u32::from_le_bytes(*footer))
}

pub(crate) fn verify_data(frame: &[u8]) -> Result<(), Damage> {
    if checksum(data(frame)) == stated_checksum(frame) { Ok(()) } else { Err(Damage::DataChecksum) }
}
