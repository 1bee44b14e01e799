//! Blosc's chunks, and the Blosc2 frames in which HDF5's filter wraps one.

use std::panic::catch_unwind;

use super::buffer::{DAMAGED, room_for};
use super::grid::{Grid, MAX_CHUNK_BYTES};

const FRAME_MAGIC: &[u8] = b"\x9e\xa8b2frame\0";
/// The offsets, in a frame's header, of the header's length, the decoded length and the stored length.
const HEADER_LENGTH_AT: usize = 11;
const DATA_LENGTH_AT: usize = 30;
const STORED_LENGTH_AT: usize = 39;
/// The name of the layer that describes a chunk of several axes, before the layer's offset.
const TILES_KEY: &[u8] = b"\xa4b2nd\xd2";

/// Of a chunk's flags: bytes shuffled, stored as they are, and bits shuffled.
const SHUFFLE_FLAGS: u8 = 0b111;
const BITS_SHUFFLED: u8 = 0b100;
/// Blosc2's chunks begin with this version, and have a longer header.
const LONG_HEADER_VERSION: u8 = 3;
const LONG_HEADER_BYTES: usize = 32;
/// None, the two shuffles, and a loss of precision, which needs no undoing.
const KNOWN_FILTERS: [u8; 4] = [0, 1, 2, 4];
/// The kind of a chunk that is all zero, and has no data.
const ZEROS: u8 = 1;

/// Decodes one chunk of Blosc or Blosc2.
pub(super) fn decode_chunk(stored: &[u8], most_bytes: usize) -> Result<Vec<u8>, String> {
    let length = u32::from_le_bytes(field(stored, 4)?) as usize;
    let mut decoded = room_for(length, most_bytes).ok_or(DAMAGED)?;
    // The decoder passes over these parts of the header, and would give wrong values.
    if stored[0] >= LONG_HEADER_VERSION {
        let header: [u8; LONG_HEADER_BYTES] = field(stored, 0)?;
        let filters = &header[16..22];
        let shuffles = filters.iter().filter(|filter| matches!(filter, 1 | 2)).count();
        if shuffles > 1 || !filters.iter().all(|filter| KNOWN_FILTERS.contains(filter)) {
            return Err(format!("its filters {filters:?} are not read; one shuffle is"));
        }
        match header[31] {
            0 => {}
            flags if flags >> 4 == ZEROS => return Ok(decoded),
            flags => return Err(format!("its flags {flags:#x} are not read")),
        }
    }
    let decode = move || {
        blusc::internal::decompress(stored, &mut decoded).ok()?;
        restore_ragged_blocks(stored, &mut decoded)?;
        Some(decoded)
    };
    catch_unwind(decode).ok().flatten().ok_or_else(|| DAMAGED.into())
}

/// Blosc 1 shuffles no bits in a block whose elements are no multiple of eight. The decoder has
/// unshuffled them all the same, as is right for Blosc2.
fn restore_ragged_blocks(stored: &[u8], decoded: &mut [u8]) -> Option<()> {
    let [version, _, flags, element_bytes] = field(stored, 0).ok()?;
    if version >= LONG_HEADER_VERSION || flags & SHUFFLE_FLAGS != BITS_SHUFFLED {
        return Some(());
    }
    let block_bytes = u32::from_le_bytes(field(stored, 8).ok()?) as usize;
    for block in decoded.chunks_mut(block_bytes.max(1)) {
        if block.len().checked_div(element_bytes.into())? % 8 != 0 {
            let wrong = block.to_vec();
            blusc::filters::bitshuffle(element_bytes.into(), wrong.len(), &wrong, block).ok()?;
        }
    }
    Some(())
}

/// Decodes a Blosc2 frame that holds one chunk, which may be cut into tiles.
pub(super) fn decode_frame(frame: &[u8], most_bytes: usize) -> Result<Vec<u8>, String> {
    let header_bytes = u32::from_be_bytes(field(frame, HEADER_LENGTH_AT)?) as usize;
    if !frame.starts_with(FRAME_MAGIC) {
        return Err(DAMAGED.into());
    }
    let (header, chunk) = frame.split_at_checked(header_bytes).ok_or(DAMAGED)?;
    let tiles = tiles_of(header)?;
    // Tiles at the edges are padded, to less than twice the length along each axis.
    let padding = tiles.as_ref().map_or(0, |tiles| tiles.shape.len());
    let most_bytes = (most_bytes << padding).min(MAX_CHUNK_BYTES);
    let length = u64::from_be_bytes(field(header, DATA_LENGTH_AT)?) as usize;
    let decoded = match u64::from_be_bytes(field(header, STORED_LENGTH_AT)?) {
        // A frame notes a chunk of zeros in its index alone.
        0 => room_for(length, most_bytes).ok_or(DAMAGED)?,
        _ => decode_chunk(chunk, most_bytes)?,
    };
    match tiles {
        Some(tiles) => untiled(&decoded, &tiles),
        None => Ok(decoded),
    }
}

/// Puts elements that lie tile by tile into the order of rows.
fn untiled(tiled: &[u8], tiles: &Grid) -> Result<Vec<u8>, String> {
    let tile_bytes = tiled.len().checked_div(tiles.chunks()).ok_or(DAMAGED)?;
    let element_bytes = tile_bytes / tiles.chunk_elements();
    if element_bytes == 0 {
        return Err(DAMAGED.into());
    }
    let tile = |position: &[usize]| {
        Ok(Some(tiled[tiles.number_of(position) * tile_bytes..][..tile_bytes].into()))
    };
    tiles.gather(0..tiles.shape[0], &vec![0; element_bytes], tile)
}

/// How a frame's chunk is cut into tiles, if its header has the layer that says so.
///
/// That layer is MessagePack: a version, the number of axes, and lists of the shape (`int64`), the
/// chunk's shape and a tile's (`int32`).
fn tiles_of(header: &[u8]) -> Result<Option<Grid>, String> {
    const MOST_AXES: usize = 8;
    let Some(key) = header.windows(TILES_KEY.len()).position(|bytes| bytes == TILES_KEY) else {
        return Ok(None);
    };
    let layer = u32::from_be_bytes(field(header, key + TILES_KEY.len())?) as usize;
    let axes = usize::from(u8::from_be_bytes(field(header, layer + 7)?)).min(MOST_AXES);
    let chunk_at = layer + 9 + 9 * axes;
    let chunk = shape_at(header, chunk_at, axes)?;
    let tile = shape_at(header, chunk_at + 1 + 5 * axes, axes)?;
    Grid::new(&chunk, &tile).map(Some)
}

/// A MessagePack list of `int32`: one byte for the list, then a marker and four bytes for each side.
fn shape_at(header: &[u8], first: usize, axes: usize) -> Result<Vec<usize>, String> {
    let mut shape = Vec::new();
    for axis in 0..axes {
        shape.push(u32::from_be_bytes(field(header, first + 2 + 5 * axis)?) as usize);
    }
    Ok(shape)
}

/// The `N` bytes at an offset.
fn field<const N: usize>(bytes: &[u8], at: usize) -> Result<[u8; N], String> {
    bytes.get(at..).and_then(<[u8]>::first_chunk).copied().ok_or_else(|| DAMAGED.into())
}
