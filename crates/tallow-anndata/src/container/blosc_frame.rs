//! The Blosc2 frames in which HDF5's filter wraps a chunk.

use super::blosc::decode_chunk;
use super::buffer::{DAMAGED, field, room_for};
use super::grid::{Grid, MAX_CHUNK_BYTES};

const FRAME_MAGIC: &[u8] = b"\x9e\xa8b2frame\0";
/// The offsets, in a frame's header, of the header's length, the decoded length and the stored length.
const HEADER_LENGTH_AT: usize = 11;
const DATA_LENGTH_AT: usize = 30;
const STORED_LENGTH_AT: usize = 39;
/// The name of the layer that describes a chunk of several axes, before the layer's offset.
const TILES_KEY: &[u8] = b"\xa4b2nd\xd2";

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
