//! The compressions and checksums of chunks, which HDF5 calls filters.

use std::io::Read;

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};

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
        codecs.rev().try_fold(stored, |bytes, codec| {
            codec.decode(bytes, most_bytes).map_err(|cause| format!("{codec:?}: {cause}"))
        })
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
            Self::Blosc => super::blosc::decode_chunk(bytes, most_bytes),
            Self::Blosc2 => super::blosc::decode_frame(bytes, most_bytes),
            Self::Lz4Blocks => lz4::decode_blocks(bytes, most_bytes).ok_or_else(|| DAMAGED.into()),
            Self::Lz4 => lz4::decode_sized(bytes, most_bytes).ok_or_else(|| DAMAGED.into()),
            _ => {
                let decoder = zstd::Decoder::with_buffer(bytes).map_err(|cause| cause.to_string());
                inflate(decoder?, most_bytes)
            }
        }
    }
}

pub(super) const DAMAGED: &str = "the data are damaged, or longer than their chunk";

fn inflate(decoder: impl Read, most_bytes: usize) -> Result<Vec<u8>, String> {
    // A chunk may claim more than its data give.
    let mut bytes = Vec::with_capacity(most_bytes.min(1 << 24));
    let read = decoder.take(most_bytes as u64 + 1).read_to_end(&mut bytes);
    if read.map_err(|cause| cause.to_string())? > most_bytes {
        Err(DAMAGED.into())
    } else {
        Ok(bytes)
    }
}

/// Zeros for the length that a chunk claims, unless that is too much for it or for the system.
#[cfg(feature = "codecs")]
pub(super) fn room_for(length: usize, most_bytes: usize) -> Option<Vec<u8>> {
    (length <= most_bytes).then(|| bytemuck::try_zeroed_vec(length).ok())?
}

/// Shuffled data hold every element's first byte, then every second. A remainder stays as it is.
fn unshuffle(bytes: Vec<u8>, size: usize) -> Vec<u8> {
    let Some(count @ 1..) = bytes.len().checked_div(size) else { return bytes };
    let mut elements = bytes.clone();
    for (place, plane) in bytes.chunks_exact(count).take(size).enumerate() {
        elements[place..].iter_mut().step_by(size).zip(plane).for_each(|(to, from)| *to = *from);
    }
    elements
}

fn without_checksum(mut bytes: Vec<u8>, checksum: fn(&[u8]) -> u32) -> Result<Vec<u8>, String> {
    match bytes.split_last_chunk() {
        Some((data, &stated)) if checksum(data) == u32::from_le_bytes(stated) => {
            bytes.truncate(data.len());
            Ok(bytes)
        }
        _ => Err("checksum mismatch".into()),
    }
}

/// HDF5's: over big-endian words, with sums that fold to 65,535 rather than to 0.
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

#[cfg(feature = "codecs")]
mod lz4 {
    use lz4_flex::block::decompress_into;

    fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
        bytes.split_off(..N)?.try_into().ok()
    }

    pub(super) fn decode_sized(mut bytes: &[u8], most_bytes: usize) -> Option<Vec<u8>> {
        let length = u32::from_le_bytes(take(&mut bytes)?) as usize;
        let mut decoded = super::room_for(length, most_bytes)?;
        (decompress_into(bytes, &mut decoded).ok()? == length).then_some(decoded)
    }

    pub(super) fn decode_blocks(mut bytes: &[u8], most_bytes: usize) -> Option<Vec<u8>> {
        let length = u64::from_be_bytes(take(&mut bytes)?) as usize;
        let block_bytes = u32::from_be_bytes(take(&mut bytes)?) as usize;
        let mut decoded = super::room_for(length, most_bytes)?;
        for block in decoded.chunks_mut(block_bytes.max(1)) {
            let stored_bytes = u32::from_be_bytes(take(&mut bytes)?) as usize;
            let stored = bytes.split_off(..stored_bytes)?;
            if stored.len() == block.len() {
                block.copy_from_slice(stored);
            } else if decompress_into(stored, block).ok()? != block.len() {
                return None;
            }
        }
        Some(decoded)
    }
}
