//! Blosc's chunks, which C Blosc decodes.
//!
//! That library reads Blosc 1 alone. A Blosc2 chunk has the same codecs and shuffles in another
//! layout, so each of its pieces is given to the library as a small Blosc 1 chunk.

use super::buffer::{DAMAGED, field, room_for};

const HEADER_BYTES: usize = 16;
const VERSION: u8 = 2;
/// Every codec's own format has this version.
const CODEC_VERSION: u8 = 1;
/// Blosc2's chunks have a later version, and a longer header.
const LONG_HEADER_BYTES: usize = 32;

// The bits of a chunk's flags.
const BYTES_SHUFFLED: u8 = 0b1;
const UNCOMPRESSED: u8 = 0b10;
const BITS_SHUFFLED: u8 = 0b100;
const ONE_STREAM_PER_BLOCK: u8 = 0b1_0000;
const CODEC: u8 = 0b1110_0000;

// Blosc2's filters. Truncation drops a float's last bits, and needs no undoing.
const NO_FILTER: u8 = 0;
const BYTE_SHUFFLE: u8 = 1;
const BIT_SHUFFLE: u8 = 2;
const TRUNCATION: u8 = 4;

/// Blosc2's own flags for a chunk that is all zero, and has no data.
const ZEROS: u8 = 0x10;

/// Decodes one chunk of Blosc or Blosc2.
pub(super) fn decode_chunk(stored: &[u8], most_bytes: usize) -> Result<Vec<u8>, String> {
    let length = u32::from_le_bytes(field(stored, 4)?) as usize;
    let mut decoded = room_for(length, most_bytes).ok_or(DAMAGED)?;
    if stored[0] <= VERSION {
        decode_version_1(stored, &mut decoded)?;
    } else {
        decode_version_2(stored, &mut decoded)?;
    }
    Ok(decoded)
}

/// Fills `decoded`, whose length the chunk must have.
#[allow(unsafe_code, reason = "C Blosc has no safe bindings that build with a C compiler alone")]
fn decode_version_1(stored: &[u8], decoded: &mut [u8]) -> Result<(), String> {
    let stated_bytes = u32::from_le_bytes(field(stored, 12)?) as usize;
    let stored = stored.get(..stated_bytes).ok_or(DAMAGED)?;
    let source = stored.as_ptr().cast();
    let mut length = 0;
    // SAFETY: the call reads at most `stored.len()` bytes.
    let status = unsafe { blosc_src::blosc_cbuffer_validate(source, stored.len(), &mut length) };
    if status != 0 || length != decoded.len() {
        return Err(DAMAGED.into());
    }
    let threads = 1;
    // SAFETY: a validated chunk is read only within `stored`, at most `length` bytes are written,
    // and this call uses none of the library's global state.
    let written = unsafe {
        blosc_src::blosc_decompress_ctx(source, decoded.as_mut_ptr().cast(), length, threads)
    };
    if usize::try_from(written) != Ok(length) {
        return Err(DAMAGED.into());
    }
    Ok(())
}

/// After its header, a chunk has each block's offset, and then the blocks. A block is one stream,
/// or one stream for each byte of an element.
fn decode_version_2(stored: &[u8], decoded: &mut [u8]) -> Result<(), String> {
    let header: [u8; LONG_HEADER_BYTES] = field(stored, 0)?;
    let shuffle = shuffle_of(&header)?;
    match [header[30], header[31]] {
        [0, 0] => {}
        [0, ZEROS] => return Ok(()),
        flags => return Err(format!("its flags {flags:?} are not read")),
    }
    let flags = header[2];
    if flags & UNCOMPRESSED != 0 {
        let bytes = stored[LONG_HEADER_BYTES..].get(..decoded.len()).ok_or(DAMAGED)?;
        decoded.copy_from_slice(bytes);
        return Ok(());
    }
    let element_bytes = header[3];
    let block_bytes = u32::from_le_bytes(field(stored, 8)?) as usize;
    if element_bytes == 0 || block_bytes == 0 {
        return Err(DAMAGED.into());
    }
    for (number, block) in decoded.chunks_mut(block_bytes).enumerate() {
        let is_split = flags & ONE_STREAM_PER_BLOCK == 0 && block.len() == block_bytes;
        let streams = if is_split { usize::from(element_bytes) } else { 1 };
        if !block.len().is_multiple_of(streams) {
            return Err(DAMAGED.into());
        }
        let mut offset =
            u32::from_le_bytes(field(stored, LONG_HEADER_BYTES + 4 * number)?) as usize;
        let stream_bytes = block.len() / streams;
        for stream in block.chunks_mut(stream_bytes) {
            offset = decode_stream(stored, offset, flags & CODEC, stream)?;
        }
        unshuffle(block, shuffle, element_bytes)?;
    }
    Ok(())
}

/// The shuffle among a Blosc2 header's filters, as Blosc 1's flag for it, or 0.
fn shuffle_of(header: &[u8; LONG_HEADER_BYTES]) -> Result<u8, String> {
    let filters = &header[16..22];
    let parameters = &header[24..30];
    let mut shuffle = 0;
    for (&filter, &parameter) in filters.iter().zip(parameters) {
        let is_plain_shuffle = shuffle == 0 && parameter == 0;
        match filter {
            NO_FILTER | TRUNCATION => {}
            BYTE_SHUFFLE if is_plain_shuffle => shuffle = BYTES_SHUFFLED,
            BIT_SHUFFLE if is_plain_shuffle => shuffle = BITS_SHUFFLED,
            _ => return Err(format!("its filters {filters:?} are not read; one shuffle is")),
        }
    }
    Ok(shuffle)
}

/// Decodes the stream at an offset, and gives the next stream's offset.
fn decode_stream(
    stored: &[u8],
    offset: usize,
    codec: u8,
    decoded: &mut [u8],
) -> Result<usize, String> {
    let stated = i32::from_le_bytes(field(stored, offset)?);
    let start = offset + 4;
    match stated {
        // The stream is all zeros, as `decoded` is already.
        0 => Ok(start),
        // The stream repeats one byte, whose negative stands in place of a length. A marker follows.
        -255..0 => {
            decoded.fill(stated.unsigned_abs() as u8);
            Ok(start + 1)
        }
        1.. => {
            let end = start + stated as usize;
            let stream = stored.get(start..end).ok_or(DAMAGED)?;
            decode_version_1(&chunk_of_one_stream(stream, codec, 1, decoded.len()), decoded)?;
            Ok(end)
        }
        _ => Err(DAMAGED.into()),
    }
}

fn unshuffle(block: &mut [u8], shuffle: u8, element_bytes: u8) -> Result<(), String> {
    let length = match shuffle {
        BYTES_SHUFFLED => block.len(),
        // Blosc2 shuffles the bits of whole groups of eight elements, and leaves the rest.
        BITS_SHUFFLED => block.len() - block.len() % (8 * usize::from(element_bytes)),
        _ => return Ok(()),
    };
    let shuffled = &mut block[..length];
    decode_version_1(&chunk_of_one_stream(shuffled, shuffle, element_bytes, length), shuffled)
}

/// A Blosc 1 chunk of one block, which decodes to `length` bytes. A stream that has that length
/// already counts as not compressed.
fn chunk_of_one_stream(stream: &[u8], flags: u8, element_bytes: u8, length: usize) -> Vec<u8> {
    let block_offset = HEADER_BYTES + 4;
    let chunk_bytes = block_offset + 4 + stream.len();
    let mut chunk = Vec::with_capacity(chunk_bytes);
    chunk.extend([VERSION, CODEC_VERSION, flags | ONE_STREAM_PER_BLOCK, element_bytes]);
    let block_bytes = length;
    for number in [length, block_bytes, chunk_bytes, block_offset, stream.len()] {
        chunk.extend((number as u32).to_le_bytes());
    }
    chunk.extend_from_slice(stream);
    chunk
}
