//! The two framings of LZ4 blocks. Each decoder gives `None` for damaged data.

use lz4_flex::block::decompress_into;

use super::buffer::room_for;

/// As numcodecs writes it: the decoded length, then one block.
pub(super) fn decode_sized(mut bytes: &[u8], most_bytes: usize) -> Option<Vec<u8>> {
    let length = u32::from_le_bytes(take(&mut bytes)?) as usize;
    let mut decoded = room_for(length, most_bytes)?;
    let written = decompress_into(bytes, &mut decoded).ok()?;
    (written == length).then_some(decoded)
}

/// As HDF5's filter writes it: the decoded length and that of a block, then each block after its
/// stored length. A block that would not shrink is stored as it is.
pub(super) fn decode_blocks(mut bytes: &[u8], most_bytes: usize) -> Option<Vec<u8>> {
    let length = u64::from_be_bytes(take(&mut bytes)?) as usize;
    let block_bytes = u32::from_be_bytes(take(&mut bytes)?) as usize;
    let mut decoded = room_for(length, most_bytes)?;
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

/// Takes `N` bytes off the front.
fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}
