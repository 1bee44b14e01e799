//! The compressions and checksums of chunks, which HDF5 calls filters.

use std::io::Read;

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};

use super::buffer::DAMAGED;
#[cfg(feature = "codecs")]
use super::{blosc, blosc_frame, lz4};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Codec {
    Zlib,
    Gzip,
    /// Of elements of so many bytes.
    Shuffle(usize),
    Crc32c,
    Fletcher32,
    Zstd,
    Blosc,
    /// In a frame, as HDF5's filter writes it.
    Blosc2,
    /// In blocks, as HDF5's filter writes it.
    Lz4Blocks,
    /// After its length, as numcodecs writes it.
    Lz4,
}

impl Codec {
    /// Undoes codecs that were applied in this order. None may give much more than `most_bytes`.
    pub(super) fn decode_all(
        codecs: impl DoubleEndedIterator<Item = Self>,
        stored: Vec<u8>,
        most_bytes: usize,
    ) -> Result<Vec<u8>, String> {
        // An inner codec may have added a header, a checksum, or padding.
        let most_bytes = most_bytes + most_bytes / 8 + 1024;
        let mut bytes = stored;
        for codec in codecs.rev() {
            bytes =
                codec.decode(bytes, most_bytes).map_err(|cause| format!("{codec:?}: {cause}"))?;
        }
        Ok(bytes)
    }

    fn decode(self, bytes: Vec<u8>, most_bytes: usize) -> Result<Vec<u8>, String> {
        match self {
            Self::Zlib => inflate(ZlibDecoder::new(&bytes[..]), most_bytes),
            Self::Gzip => inflate(MultiGzDecoder::new(&bytes[..]), most_bytes),
            Self::Shuffle(size) => Ok(unshuffle(bytes, size)),
            Self::Crc32c => without_checksum(bytes, crc_fast::crc32_iscsi),
            Self::Fletcher32 => without_checksum(bytes, fletcher32),
            _ => self.decompress(&bytes, most_bytes),
        }
    }

    #[cfg(not(feature = "codecs"))]
    fn decompress(self, _: &[u8], _: usize) -> Result<Vec<u8>, String> {
        Err("this build lacks the feature `codecs`, which reads it".into())
    }

    #[cfg(feature = "codecs")]
    fn decompress(self, bytes: &[u8], most_bytes: usize) -> Result<Vec<u8>, String> {
        match self {
            Self::Blosc => blosc::decode_chunk(bytes, most_bytes),
            Self::Blosc2 => blosc_frame::decode_frame(bytes, most_bytes),
            Self::Lz4Blocks => lz4::decode_blocks(bytes, most_bytes).ok_or_else(|| DAMAGED.into()),
            Self::Lz4 => lz4::decode_sized(bytes, most_bytes).ok_or_else(|| DAMAGED.into()),
            _ => {
                let decoder = zstd::Decoder::with_buffer(bytes).map_err(|cause| cause.to_string());
                inflate(decoder?, most_bytes)
            }
        }
    }
}

/// Reads a decoder to its end, which must come within `most_bytes`.
fn inflate(decoder: impl Read, most_bytes: usize) -> Result<Vec<u8>, String> {
    // The capacity is bounded, since a chunk may claim more than its data give.
    let mut bytes = Vec::with_capacity(most_bytes.min(1 << 24));
    let mut bounded = decoder.take(most_bytes as u64 + 1);
    let length = bounded.read_to_end(&mut bytes).map_err(|cause| cause.to_string())?;
    if length > most_bytes {
        return Err(DAMAGED.into());
    }
    Ok(bytes)
}

/// Shuffled data hold every element's first byte, then every second. A remainder stays as it is.
fn unshuffle(bytes: Vec<u8>, size: usize) -> Vec<u8> {
    let Some(count @ 1..) = bytes.len().checked_div(size) else { return bytes };
    let mut elements = bytes.clone();
    for (offset, plane) in bytes.chunks_exact(count).take(size).enumerate() {
        for (element, &byte) in elements.chunks_exact_mut(size).zip(plane) {
            element[offset] = byte;
        }
    }
    elements
}

/// Verifies the four bytes of checksum at the end, and cuts them off.
fn without_checksum(mut bytes: Vec<u8>, checksum: fn(&[u8]) -> u32) -> Result<Vec<u8>, String> {
    match bytes.split_last_chunk() {
        Some((data, &stated)) if checksum(data) == u32::from_le_bytes(stated) => {
            bytes.truncate(data.len());
            Ok(bytes)
        }
        _ => Err("checksum mismatch".into()),
    }
}

/// Fletcher-32 as HDF5 computes it: over big-endian words, with sums that fold to 65,535 rather than to 0.
fn fletcher32(bytes: &[u8]) -> u32 {
    let fold = |sum: u32| (sum & 0xffff) + (sum >> 16);
    let mut low = 0;
    let mut high = 0;
    for word in bytes.chunks(2) {
        low = fold(low + u32::from(u16::from_be_bytes([word[0], *word.get(1).unwrap_or(&0)])));
        high = fold(high + low);
    }
    high << 16 | low
}
